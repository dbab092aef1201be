package adastep.io;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** The storage type of an array element. */
public enum ElementType {
  BOOL("b1"),
  UINT8("u1"),
  INT8("i1"),
  UINT16("u2"),
  INT16("i2"),
  UINT32("u4"),
  INT32("i4"),
  INT64("i8"),
  FLOAT16("f2"),
  FLOAT32("f4"),
  FLOAT64("f8");

  /** NumPy's kind and size. */
  final String dtypeCode;

  ElementType(String dtypeCode) {
    this.dtypeCode = dtypeCode;
  }

  public int getByteCount() {
    return dtypeCode.charAt(1) - '0';
  }

  public boolean isFloat() {
    return dtypeCode.charAt(0) == 'f';
  }

  /** Fills {@code values} from the start of {@code array}. */
  void decodeElements(byte[] array, ByteOrder order, float[] values) {
    ByteBuffer bytes = ByteBuffer.wrap(array).order(order);
    if (this == FLOAT32) {
      bytes.asFloatBuffer().get(values);
    } else if (this == UINT8) {
      for (int i = 0; i < values.length; i++) {
        values[i] = array[i] & 0xff;
      }
    } else {
      for (int i = 0; i < values.length; i++) {
        values[i] = readElement(bytes, i * getByteCount());
      }
    }
  }

  private float readElement(ByteBuffer bytes, int offset) {
    return switch (this) {
      case BOOL, UINT8 -> bytes.get(offset) & 0xff;
      case INT8 -> bytes.get(offset);
      case UINT16 -> bytes.getChar(offset);
      case INT16 -> bytes.getShort(offset);
      case UINT32 -> (float) Integer.toUnsignedLong(bytes.getInt(offset));
      case INT32 -> (float) bytes.getInt(offset);
      case INT64 -> (float) bytes.getLong(offset);
      case FLOAT16 -> Float.float16ToFloat(bytes.getShort(offset));
      case FLOAT32 -> bytes.getFloat(offset);
      case FLOAT64 -> (float) bytes.getDouble(offset);
    };
  }
}
