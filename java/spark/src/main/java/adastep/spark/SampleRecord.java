package adastep.spark;

import adastep.data.Pictures;
import adastep.io.Npy;
import adastep.model.Shape;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.FloatBuffer;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Locale;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;
import scala.Tuple2;

/**
 * One sample, convertible to a row or to tar entries.
 *
 * @param label the class index, or null for an unconditional model
 */
record SampleRecord(long index, @Nullable Integer label, Shape shape, FloatBuffer values) {
  static StructType createSchema(Encoding encoding) {
    StructType keyColumns =
        new StructType()
            .add("index", DataTypes.LongType, false)
            .add("label", DataTypes.IntegerType);
    return encoding == Encoding.PNG
        ? keyColumns.add("png", DataTypes.BinaryType, false)
        : keyColumns.add("values", DataTypes.createArrayType(DataTypes.FloatType, false), false);
  }

  Row toRow(Encoding encoding) {
    return RowFactory.create(index, label, encoding == Encoding.PNG ? encodePng() : values.array());
  }

  /**
   * Returns the name and content of each entry. The label is a separate entry, as in WebDataset.
   */
  List<Tuple2<String, byte[]>> toTarEntries(Encoding encoding) {
    String baseName = String.format(Locale.ROOT, "%06d", index);
    Tuple2<String, byte[]> imageEntry =
        encoding == Encoding.PNG
            ? new Tuple2<>(baseName + ".png", encodePng())
            : new Tuple2<>(baseName + ".npy", encodeNpy());
    return label == null
        ? List.of(imageEntry)
        : List.of(
            imageEntry,
            new Tuple2<>(baseName + ".cls", label.toString().getBytes(StandardCharsets.UTF_8)));
  }

  private byte[] encodePng() {
    return Pictures.png(Pictures.toImage(shape, values, 0));
  }

  private byte[] encodeNpy() {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    List<Integer> dimensions = shape.dimensions();
    try {
      Npy.writeHeader(out, dimensions.get(0), dimensions.subList(1, dimensions.size()));
      Npy.writeFloats(out, values, shape.elements());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return out.toByteArray();
  }
}
