// Blurs a picture with examples/blur.het, and saves it as a PNG. It needs JDK 22 or later.
//
//   hetc compile examples/blur.het -o out --bind java
//   java --enable-native-access=ALL-UNNAMED -cp out/blur.jar examples/java/BlurPicture.java \
//       examples/data/spheres.png blurred.png 8

import het.blur.HetException;
import het.blur.Plan;
import het.blur.U8Array;
import java.awt.image.BufferedImage;
import java.awt.image.DataBufferByte;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import javax.imageio.ImageIO;

public class BlurPicture {
    public static void main(String[] arguments) {
        if (arguments.length < 3 || arguments.length > 4 || !arguments[2].matches("\\d{1,9}")) {
            fail("usage: BlurPicture INPUT OUTPUT.png RADIUS [DEVICE]");
        }
        File input = new File(arguments[0]), output = new File(arguments[1]);
        try (var plan = new Plan(arguments.length > 3 ? arguments[3] : "auto")) {
            if (output.exists() && Files.isSameFile(input.toPath(), output.toPath())) {
                throw new IOException("the output would replace the input");
            }
            BufferedImage picture = read(input);
            blur(plan, picture, Long.parseLong(arguments[2]));
            ImageIO.write(picture, "png", output);
        } catch (IOException | IllegalArgumentException | HetException failure) {
            fail("cannot blur " + input + " into " + output + ": " + failure.getMessage());
        }
    }

    private static void blur(Plan plan, BufferedImage picture, long radius) {
        byte[] samples = ((DataBufferByte) picture.getRaster().getDataBuffer()).getData();
        try (var sharp = U8Array.of(samples, picture.getHeight(), picture.getWidth(), 4);
                var blurred = plan.call().blur(sharp, radius)) {
            System.arraycopy(blurred.toArray(), 0, samples, 0, samples.length);
        }
    }

    /** Four bytes to a pixel, whatever the file has. Premultiplied, so that transparent pixels lend no colour. */
    private static BufferedImage read(File file) throws IOException {
        BufferedImage stored = ImageIO.read(file);
        if (stored == null) {
            throw new IOException("the input is not a picture");
        }
        var picture = new BufferedImage(stored.getWidth(), stored.getHeight(), BufferedImage.TYPE_4BYTE_ABGR_PRE);
        picture.createGraphics().drawImage(stored, 0, 0, null);
        return picture;
    }

    private static void fail(String message) {
        System.err.println(message);
        System.exit(2);
    }
}
