import het._1_a__b___c___u002f.*;

class Awkward {
    public static void main(String[] arguments) {
        var record = new Int().class_(1).größe(20).toString_((byte) 1).value(1, (byte) 2);
        var results = Het_1A__b___c___u002f.wait_(record, new int[] {300}, 4000, 50000, 600000);
        System.out.println(results.return0() + " " + results.return1().lu00b7l());
        System.out.println(Het_1A__b___c___u002f.和(1, 2));
        System.out.println(Het_1A__b___c___u002f.everything(new Everything().String(new String_().x((byte) 5))));
        try (var plan = new Plan("cpu")) {
            plan.call().close();
            plan.submit().yield_().await();
        }
    }
}
