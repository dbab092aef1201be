package adastep.data.source;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.drew.lang.ByteArrayReader;
import com.drew.metadata.Metadata;
import com.drew.metadata.exif.ExifIFD0Directory;
import com.drew.metadata.exif.ExifReader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** Reads the Exif orientation of an image file, from 1 (upright) to 8. */
final class ExifOrientation {
  static final int UPRIGHT = 1;

  private static final String EXIF_PREFIX = "Exif\0\0";

  private ExifOrientation() {}

  /**
   * Reads the orientation of a PNG, TIFF or WebP file. Returns {@link #UPRIGHT} for other formats.
   */
  static int readFromFile(byte[] fileBytes) {
    if (hasTextAt(fileBytes, 0, "II*\0") || hasTextAt(fileBytes, 0, "MM\0*")) {
      return Parser.parseOrientation(fileBytes, 0);
    }
    boolean isPng = hasTextAt(fileBytes, 0, "\u0089PNG");
    if (!isPng && !hasTextAt(fileBytes, 8, "WEBP")) {
      return UPRIGHT;
    }
    // A PNG chunk is length, type, data and CRC. A RIFF chunk is type, length and padded data.
    ByteBuffer buffer =
        ByteBuffer.wrap(fileBytes).order(isPng ? ByteOrder.BIG_ENDIAN : ByteOrder.LITTLE_ENDIAN);
    for (int offset = isPng ? 8 : 12; offset + 8 <= fileBytes.length; ) {
      int length = buffer.getInt(isPng ? offset : offset + 4);
      int dataOffset = offset + 8;
      if (length < 0 || length > fileBytes.length - dataOffset) {
        break;
      } else if (isPng
          ? hasTextAt(fileBytes, offset + 4, "eXIf")
          : hasTextAt(fileBytes, offset, "EXIF")) {
        return readFromSegment(Arrays.copyOfRange(fileBytes, dataOffset, dataOffset + length));
      }
      offset = dataOffset + length + (isPng ? 4 : length % 2);
    }
    return UPRIGHT;
  }

  /** Reads the orientation from a TIFF structure, which may start with {@link #EXIF_PREFIX}. */
  static int readFromSegment(byte[] segment) {
    int offset = hasJpegPrefix(segment) ? EXIF_PREFIX.length() : 0;
    return Parser.parseOrientation(segment, offset);
  }

  static boolean hasJpegPrefix(byte[] segment) {
    return hasTextAt(segment, 0, EXIF_PREFIX);
  }

  private static boolean hasTextAt(byte[] fileBytes, int offset, String text) {
    int endOffset = offset + text.length();
    return endOffset <= fileBytes.length
        && Arrays.equals(fileBytes, offset, endOffset, text.getBytes(ISO_8859_1), 0, text.length());
  }

  // A separate class, so that the library's Exif classes load only for a file with Exif data.
  private static final class Parser {
    static int parseOrientation(byte[] tiffBytes, int offset) {
      Metadata metadata = new Metadata();
      new ExifReader()
          .extract(
              new ByteArrayReader(Arrays.copyOfRange(tiffBytes, offset, tiffBytes.length)),
              metadata);
      ExifIFD0Directory tags = metadata.getFirstDirectoryOfType(ExifIFD0Directory.class);
      Integer orientation =
          tags == null ? null : tags.getInteger(ExifIFD0Directory.TAG_ORIENTATION);
      return orientation == null || orientation > 8 ? UPRIGHT : orientation;
    }
  }
}
