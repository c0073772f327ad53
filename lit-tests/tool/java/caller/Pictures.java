import java.awt.image.BufferedImage;
import java.io.IOException;
import java.nio.file.Path;
import javax.imageio.ImageIO;

/** The example, whose jar is a second one in this JVM. */
final class Pictures {
    private Pictures() {}

    static void check(Path picture, Path scratch) throws IOException {
        BufferedImage sharp = ImageIO.read(picture.toFile());
        Check.equal(pixels(blurred(picture, scratch, 0)), pixels(sharp));

        var dot = new BufferedImage(9, 7, BufferedImage.TYPE_3BYTE_BGR);
        dot.setRGB(4, 3, 0xff0000);
        ImageIO.write(dot, "png", scratch.resolve("dot.png").toFile());
        BufferedImage spot = blurred(scratch.resolve("dot.png"), scratch, 2);
        int centre = spot.getRGB(4, 3) & 0xffffff, beside = spot.getRGB(5, 3) & 0xffffff;
        Check.equal(0 < beside && beside < centre && centre < 0xff0000 && (centre & 0xffff) == 0, true);
        Check.equal(spot.getRGB(4, 2), spot.getRGB(5, 3));
    }

    private static BufferedImage blurred(Path picture, Path scratch, int radius) throws IOException {
        Path output = scratch.resolve("blurred.png");
        BlurPicture.main(new String[] {picture.toString(), output.toString(), "" + radius, "cpu"});
        return ImageIO.read(output.toFile());
    }

    private static int[] pixels(BufferedImage image) {
        return image.getRGB(0, 0, image.getWidth(), image.getHeight(), null, 0, image.getWidth());
    }
}
