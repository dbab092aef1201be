package adastep.io;

import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** The array format of MNIST and derived data sets. */
public final class Idx {
  private static final Map<Integer, ElementType> TYPES =
      Map.of(
          0x08, ElementType.UINT8,
          0x09, ElementType.INT8,
          0x0B, ElementType.INT16,
          0x0C, ElementType.INT32,
          0x0D, ElementType.FLOAT32,
          0x0E, ElementType.FLOAT64);

  private Idx() {}

  /** Returns whether {@code prefix} is the start of an IDX file. */
  public static boolean hasMagicPrefix(byte[] prefix) {
    return prefix.length >= 4
        && prefix[0] == 0
        && prefix[1] == 0
        && TYPES.containsKey((int) prefix[2])
        && prefix[3] >= 1
        && prefix[3] <= 4;
  }

  /** Reads the header, and leaves {@code stream} at the first element. */
  public static ArrayHeader readHeader(InputStream stream) throws IOException {
    DataInputStream in = new DataInputStream(stream);
    int magic = in.readInt();
    ElementType type = TYPES.get(magic >> 8);
    if (type == null) {
      throw new IOException("not an IDX file");
    }
    List<Long> dimensions = new ArrayList<>();
    for (int axis = 0; axis < (magic & 0xff); axis++) {
      dimensions.add(Integer.toUnsignedLong(in.readInt()));
    }
    return ArrayHeader.createValidated(type, ByteOrder.BIG_ENDIAN, dimensions);
  }
}
