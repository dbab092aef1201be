package adastep.data;

import static adastep.data.DataFiles.concatenateBytes;
import static adastep.data.DataFiles.readAllSamples;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;

import adastep.model.Shape;
import java.awt.color.ColorSpace;
import java.awt.color.ICC_Profile;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class JpegTest {
  @TempDir Path directory;

  @Test
  void ignoresIccProfile() throws IOException {
    byte[] jpegBytes = readFixture("held-1.jpg");
    byte[] payload =
        concatenateBytes(
            "ICC_PROFILE\0\1\1".getBytes(ISO_8859_1),
            ICC_Profile.getInstance(ColorSpace.CS_LINEAR_RGB).getData());
    byte[] app2Header =
        ByteBuffer.allocate(4)
            .putShort((short) 0xFFE2)
            .putShort((short) (payload.length + 2))
            .array();
    assertThat(decodeJpeg(insertAfterStartMarker(jpegBytes, concatenateBytes(app2Header, payload))))
        .isEqualTo(decodeJpeg(jpegBytes));
  }

  @Test
  void appliesOrientationAfterFillBytes() throws IOException {
    byte[] jpegBytes = readFixture("held-6.jpg");
    assertThat(decodeJpeg(insertAfterStartMarker(jpegBytes, new byte[] {-1, -1})))
        .isEqualTo(decodeJpeg(jpegBytes));
  }

  private static byte[] insertAfterStartMarker(byte[] jpegBytes, byte[] insertedBytes) {
    return concatenateBytes(
        Arrays.copyOf(jpegBytes, 2),
        insertedBytes,
        Arrays.copyOfRange(jpegBytes, 2, jpegBytes.length));
  }

  private float[] decodeJpeg(byte[] jpegBytes) throws IOException {
    Path file = Files.write(directory.resolve("image.jpg"), jpegBytes);
    return readAllSamples(SampleSource.open(file, Shape.of(3, 8, 8)));
  }

  private static byte[] readFixture(String fileName) throws IOException {
    try (InputStream in = JpegTest.class.getResourceAsStream("pictures/" + fileName)) {
      return in.readAllBytes();
    }
  }
}
