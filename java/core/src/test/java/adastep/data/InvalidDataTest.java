package adastep.data;

import static adastep.data.DataFiles.compressGzip;
import static adastep.data.DataFiles.createRandomBytes;
import static adastep.data.DataFiles.encodeFloats;
import static adastep.data.DataFiles.encodeGreyPng;
import static adastep.data.DataFiles.encodeIdx;
import static adastep.data.DataFiles.encodeNpy;
import static adastep.data.DataFiles.encodeTar;
import static adastep.data.DataFiles.encodeZip;
import static adastep.data.DataFiles.readAllSamples;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import adastep.BadInputException;
import adastep.model.Shape;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.zip.CRC32;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

class InvalidDataTest {
  private static final Shape SHAPE = Shape.of(1, 2, 2);

  @TempDir Path directory;

  static List<Arguments> createInvalidFiles() throws IOException {
    byte[] twoImageTar = encodeTar(Map.of("a.png", encodeGreyPng(1), "b.png", encodeGreyPng(2)));
    byte[] zeroIdx = encodeIdx(new byte[24 << 20], 6 << 20, 2, 2);
    byte[] oversizedPng = encodeGreyPng(0);
    ByteBuffer.wrap(oversizedPng).putInt(16, 60_000).putInt(20, 60_000);
    byte[] jpeg;
    try (InputStream in = InvalidDataTest.class.getResourceAsStream("pictures/grey.jpg")) {
      jpeg = in.readAllBytes();
    }
    return List.of(
        arguments("empty.npy", "is empty", new byte[0]),
        arguments("empty.zip", "is empty", new byte[0]),
        arguments("text.npy", "not a .npy file", createRandomBytes(99)),
        arguments("short.npy", "truncated", encodeNpy("<f4", "9, 2, 2", new byte[140])),
        arguments(
            "terabytes.npy", "truncated", encodeNpy("<f4", "999999999999, 2, 2", new byte[16])),
        arguments(
            "overflow.npy", "2^48", encodeNpy("<f4", "4611686018427387, 4096, 4096", new byte[16])),
        arguments("negative.npy", "'-1'", encodeNpy("<f4", "-1, 2, 2", new byte[16])),
        arguments("zero-rows.npy", "(0, 2, 2)", encodeNpy("<f4", "0, 2, 2", new byte[0])),
        arguments("pickle.npy", "dtype must be numeric", encodeNpy("|O", "1,", new byte[16])),
        arguments("table.npy", "(2, 7) is incompatible", encodeNpy("|u1", "2, 7", new byte[14])),
        arguments(
            "centred.npy", "--data-range", encodeNpy("<f4", "1, 4", encodeFloats(-120, 130, 0, 0))),
        arguments(
            "nan.npy",
            "sample 0 contains NaN",
            encodeNpy("<f4", "1, 4", encodeFloats(0, Float.NaN, 0, 0))),
        arguments(
            "fortran.npy",
            "truncated",
            encodeNpy("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 2, 2)}", new byte[7])),
        arguments("short-idx.gz", "truncated", compressGzip(encodeIdx(new byte[7], 2, 2, 2))),
        arguments("bomb.gz", "expands more than 200", compressGzip(zeroIdx)),
        arguments("bomb.zip", "expands more than 200", encodeZip(Map.of("images", zeroIdx))),
        arguments("data_batch_1.bin", "truncated", new byte[5000]),
        arguments(
            "truncated.zip",
            "zip archive is truncated",
            Arrays.copyOf(encodeZip(Map.of("a.png", encodeGreyPng(1))), 90)),
        arguments("truncated-in-entry.tar", "Truncated", Arrays.copyOf(twoImageTar, 1550)),
        arguments("truncated-between-entries.tar", "truncated", Arrays.copyOf(twoImageTar, 1024)),
        arguments("oversized.png", "60000 by 60000", oversizedPng),
        arguments("truncated.png", "truncated", Arrays.copyOf(encodeGreyPng(1), 44)),
        arguments("truncated.jpg", "truncated", Arrays.copyOf(jpeg, jpeg.length - 40)),
        arguments(
            "notes.zip", "only files such as a.heic", encodeZip(Map.of("a.heic", new byte[9]))),
        arguments(
            "images.zip",
            "b.png in",
            encodeZip(Map.of("a.png", encodeGreyPng(1), "b.png", new byte[9]))));
  }

  @ParameterizedTest(name = "{0}")
  @MethodSource("createInvalidFiles")
  void errorNamesFileAndCause(String fileName, String expectedMessage, byte[] content)
      throws IOException {
    assertRejected(Files.write(directory.resolve(fileName), content), expectedMessage);
  }

  @Test
  void rejectsMissingPathEmptyDirectoryAndSymlinkLoop() throws IOException {
    assertRejected(directory.resolve("absent"), "no such file");
    assertRejected(directory, "found no samples");
    Files.createSymbolicLink(directory.resolve("link"), directory);
    assertRejected(directory, "loop");
  }

  @Test
  void rejectsChecksumMismatchInStoredZipEntry() throws IOException {
    byte[] npyBytes = encodeNpy("|u1", "9000, 2, 2", new byte[36_000]);
    CRC32 checksum = new CRC32();
    checksum.update(npyBytes);
    ZipEntry entry = new ZipEntry("x.npy");
    entry.setMethod(ZipEntry.STORED);
    entry.setSize(npyBytes.length);
    entry.setCrc(checksum.getValue());
    Path file = directory.resolve("x.npz");
    try (ZipOutputStream out = new ZipOutputStream(Files.newOutputStream(file))) {
      out.putNextEntry(entry);
      out.write(npyBytes);
    }
    readAllSamples(SampleSource.open(file, SHAPE));
    byte[] archiveBytes = Files.readAllBytes(file);
    archiveBytes[20_000] = 1;
    assertRejected(Files.write(file, archiveBytes), "checksum");
  }

  private static void assertRejected(Path path, String expectedMessage) {
    assertThatThrownBy(() -> readAllSamples(SampleSource.open(path, SHAPE)))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(path.toString(), expectedMessage);
  }
}
