package adastep.checkpoint.format;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import adastep.checkpoint.CheckpointFixtures;
import adastep.testing.Fuzzing;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.zip.CRC32;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;

/** Fuzzes the zip and legacy formats of {@code torch.save}. */
public final class PickleFuzzTarget {
  /** One transposed 2x3 tensor, so that most mutations affect parsed fields. */
  private static final String STATE_DICT =
      "\200\2ccollections\nOrderedDict\n)R(\214\1wctorch._utils\n_rebuild_tensor_v2\nq\1"
          + "((\214\7storagectorch\nHalfStorage\n\214\1k\214\3cpuK\6tQ"
          + "K\0K\2K\3\206K\1K\2\206\211}tRu}b.";

  private static final String STORAGE_CONTENT = "0123456789ab";

  private PickleFuzzTarget() {}

  public static List<byte[]> createSeeds() {
    String legacyContent =
        "\200\2N.N.N." + STATE_DICT + "]\214\1ka." + "\6\0\0\0\0\0\0\0" + STORAGE_CONTENT;
    return List.of(
        legacyContent.getBytes(ISO_8859_1),
        createZip(
            Map.of("a/data.pkl", STATE_DICT, "a/byteorder", "little", "a/data/k", STORAGE_CONTENT)),
        CheckpointFixtures.readResource("legacy.bin"),
        CheckpointFixtures.readResource("views.bin"));
  }

  public static void fuzzerTestOneInput(byte[] input) {
    Fuzzing.checkParser(input, PickleFuzzTarget::parseWeights);
  }

  static void parseWeights(byte[] input) throws IOException {
    if (!MappedFile.of("weights", input).startsWith(TorchZip.MAGIC)) {
      SafetensorsFuzzTarget.readAllTensors(
          StateDict.readLegacyFile(MappedFile.of("weights", input)));
      return;
    }
    try (MappedFile file = MappedFile.open(Fuzzing.writeTemporaryFile("weights.bin", input));
        TorchZip zip = new TorchZip(file)) {
      SafetensorsFuzzTarget.readAllTensors(StateDict.readZipFile(zip));
    }
  }

  private static byte[] createZip(Map<String, String> entries) {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ZipOutputStream zip = new ZipOutputStream(bytes)) {
      for (Map.Entry<String, String> nameAndContent : new TreeMap<>(entries).entrySet()) {
        byte[] entryBytes = nameAndContent.getValue().getBytes(ISO_8859_1);
        CRC32 crc = new CRC32();
        crc.update(entryBytes);
        ZipEntry entry = new ZipEntry(nameAndContent.getKey());
        entry.setMethod(ZipEntry.STORED);
        entry.setSize(entryBytes.length);
        entry.setCrc(crc.getValue());
        entry.setTime(0);
        zip.putNextEntry(entry);
        zip.write(entryBytes);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return bytes.toByteArray();
  }
}
