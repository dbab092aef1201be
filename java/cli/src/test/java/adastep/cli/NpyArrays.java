package adastep.cli;

import adastep.io.ArrayHeader;
import adastep.io.Npy;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** Reads and writes the .npy files of command tests. */
final class NpyArrays {
  private NpyArrays() {}

  /** Writes {@code values} as an array of one sample, and returns {@code file}. */
  static Path writeSample(Path file, List<Integer> dimensions, float[] values) throws IOException {
    try (OutputStream out = Files.newOutputStream(file)) {
      Npy.writeHeader(out, 1, dimensions);
      Npy.writeFloats(out, FloatBuffer.wrap(values), values.length);
    }
    return file;
  }

  static float[] readFloats(Path file) throws IOException {
    try (InputStream in = Files.newInputStream(file)) {
      ArrayHeader header = Npy.readHeader(in);
      float[] values = new float[(int) header.getElementCount()];
      header.readElements(in, values);
      return values;
    }
  }
}
