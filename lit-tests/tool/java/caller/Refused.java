import het.shapes.Shapes;

final class Refused {
    public static void main(String[] arguments) {
        Check.refused(UnsatisfiedLinkError.class, () -> Shapes.pick(new float[1], 0));
    }
}
