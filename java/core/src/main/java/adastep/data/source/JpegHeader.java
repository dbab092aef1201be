package adastep.data.source;

import com.drew.imaging.jpeg.JpegProcessingException;
import com.drew.imaging.jpeg.JpegSegmentData;
import com.drew.imaging.jpeg.JpegSegmentReader;
import com.drew.imaging.jpeg.JpegSegmentType;
import com.drew.lang.SequentialByteArrayReader;
import java.awt.image.BufferedImage;
import java.awt.image.Raster;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.regex.Pattern;

/**
 * The JPEG metadata that is needed to decode a file as PIL does.
 *
 * @param orientation the Exif orientation, from 1 to 8
 * @param isCmyk whether the frame has four components
 * @param isYcck whether those components are YCCK
 * @param byteCount the number of bytes before the first scan
 */
record JpegHeader(int orientation, boolean isCmyk, boolean isYcck, int byteCount) {
  private static final JpegHeader ABSENT = new JpegHeader(ExifOrientation.UPRIGHT, false, false, 0);
  private static final List<JpegSegmentType> FRAME_TYPES =
      List.of(JpegSegmentType.SOF0, JpegSegmentType.SOF1, JpegSegmentType.SOF2);
  private static final Pattern ICC_IDENTIFIER = Pattern.compile("ICC_PROFILE");
  private static final int COMPONENT_COUNT_OFFSET = 5;

  /** Returns default values if {@code fileBytes} has another format or a malformed header. */
  static JpegHeader parse(byte[] fileBytes) {
    if (fileBytes.length < 2
        || fileBytes[0] != (byte) 0xFF
        || fileBytes[1] != JpegSegmentType.SOI.byteValue) {
      return ABSENT;
    }
    var reader = new SequentialByteArrayReader(fileBytes);
    JpegSegmentData segments;
    try {
      segments = JpegSegmentReader.readSegments(reader, null);
    } catch (JpegProcessingException | IOException _) {
      // The decoder reports a corrupt file.
      return ABSENT;
    }
    int orientation = ExifOrientation.UPRIGHT;
    for (byte[] segment : segments.getSegments(JpegSegmentType.APP1)) {
      if (ExifOrientation.hasJpegPrefix(segment)) {
        orientation = ExifOrientation.readFromSegment(segment);
      }
    }
    boolean isCmyk =
        FRAME_TYPES.stream()
            .map(segments::getSegment)
            .anyMatch(frame ->
                frame != null
                    && frame.length > COMPONENT_COUNT_OFFSET
                    && frame[COMPONENT_COUNT_OFFSET] == 4);
    boolean isYcck = false;
    for (byte[] segment : segments.getSegments(JpegSegmentType.APPE)) {
      // Byte 11 of Adobe's segment is the colour transform, and 2 is YCCK.
      if (segment.length > 11
          && new String(segment, StandardCharsets.ISO_8859_1).startsWith("Adobe")) {
        isYcck = segment[11] == 2;
      }
    }
    return new JpegHeader(orientation, isCmyk, isYcck, (int) reader.getPosition());
  }

  /**
   * Overwrites the ICC profile's identifier in {@code fileBytes}. ImageIO would apply the profile,
   * whereas training reads the stored values.
   */
  void disableColorProfile(byte[] fileBytes) {
    ICC_IDENTIFIER
        .matcher(new String(fileBytes, 0, byteCount, StandardCharsets.ISO_8859_1))
        .results()
        .forEach(match -> fileBytes[match.start()] = 0);
  }

  /** Converts a CMYK or YCCK {@code raster}. Its values are inverted: 255 is 0% coverage. */
  BufferedImage convertToRgb(Raster raster) {
    var image =
        new BufferedImage(raster.getWidth(), raster.getHeight(), BufferedImage.TYPE_3BYTE_BGR);
    int[] pixel = new int[4];
    for (int y = 0; y < raster.getHeight(); y++) {
      for (int x = 0; x < raster.getWidth(); x++) {
        raster.getPixel(x, y, pixel);
        if (isYcck) {
          int luma = pixel[0];
          int chromaBlue = pixel[1] - 128;
          int chromaRed = pixel[2] - 128;
          pixel[0] = toInvertedByte(luma + 1.402 * chromaRed);
          pixel[1] = toInvertedByte(luma - 0.344136 * chromaBlue - 0.714136 * chromaRed);
          pixel[2] = toInvertedByte(luma + 1.772 * chromaBlue);
        }
        for (int channel = 0; channel < 3; channel++) {
          pixel[channel] = (pixel[channel] * pixel[3] + 127) / 255;
        }
        image.getRaster().setPixel(x, y, pixel);
      }
    }
    return image;
  }

  private static int toInvertedByte(double value) {
    return 255 - Math.clamp(Math.round(value), 0, 255);
  }
}
