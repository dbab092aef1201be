package adastep.data;

import static adastep.data.DataFiles.compressGzip;
import static adastep.data.DataFiles.concatenateBytes;
import static adastep.data.DataFiles.createRandomBytes;
import static adastep.data.DataFiles.encodeFloats;
import static adastep.data.DataFiles.encodeGreyPng;
import static adastep.data.DataFiles.encodeIdx;
import static adastep.data.DataFiles.encodeNpy;

import adastep.data.source.NoiseFile;
import adastep.model.Shape;
import adastep.testing.Fuzzing;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/** Fuzzes data sets and noise files. The first input byte selects the file name and the shape. */
public final class DataFuzzTarget {
  private static final List<String> FILE_NAMES = List.of("data", "data_batch_1.bin", "data.png");
  private static final List<Shape> SHAPES =
      List.of(Shape.of(1, 2, 2), Shape.of(3, 3, 2), Shape.of(4));

  private DataFuzzTarget() {}

  public static List<byte[]> createSeeds() throws IOException {
    byte[] npyBytes = encodeNpy("|u1", "2, 4, 5, 3", createRandomBytes(120));
    byte[] defaultSelector = {0};
    return List.of(
        concatenateBytes(defaultSelector, npyBytes),
        concatenateBytes(new byte[] {3}, npyBytes),
        concatenateBytes(
            defaultSelector, encodeNpy("<f4", "1, 1, 2, 2", encodeFloats(0, 0.25f, 1, 0.5f))),
        concatenateBytes(new byte[] {6}, encodeNpy(">i2", "3, 4", createRandomBytes(24))),
        concatenateBytes(defaultSelector, encodeIdx(createRandomBytes(18), 2, 3, 3)),
        concatenateBytes(defaultSelector, compressGzip(encodeIdx(createRandomBytes(8), 2, 2, 2))),
        concatenateBytes(
            defaultSelector,
            DataFiles.encodeZip(
                Map.of("x.npy", npyBytes, "y.npy", encodeNpy("|u1", "2,", new byte[] {1, 0})))),
        concatenateBytes(
            defaultSelector,
            DataFiles.encodeTar(Map.of("a/1.png", encodeGreyPng(1), "b/2.png", encodeGreyPng(2)))),
        concatenateBytes(new byte[] {1}, createRandomBytes(3073)),
        concatenateBytes(new byte[] {2}, encodeGreyPng(7)));
  }

  public static void fuzzerTestOneInput(byte[] input) throws IOException {
    if (input.length == 0) {
      return;
    }
    String fileName = FILE_NAMES.get(Math.floorMod(input[0], FILE_NAMES.size()));
    Path file = Fuzzing.writeTemporaryFile(fileName, Arrays.copyOfRange(input, 1, input.length));
    Shape shape = SHAPES.get(Math.floorMod(input[0] / FILE_NAMES.size(), SHAPES.size()));
    Fuzzing.checkParser(input, _ -> NoiseFile.open(file, shape));
    Fuzzing.checkParser(input, _ -> checkSource(SampleSource.open(file, shape)));
  }

  private static void checkSource(SampleSource source) {
    source.readRandomSubset(
        3,
        0,
        (_, sample) -> {
          if (sample.length != source.shape().elements()) {
            throw new AssertionError(
                "sample.length must equal the element count; got " + sample.length);
          }
        });
    if (source.readLabels().filter(labels -> labels.length != source.size()).isPresent()) {
      throw new AssertionError("the label count differs from the sample count");
    }
  }
}
