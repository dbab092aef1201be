package adastep.checkpoint;

import static adastep.checkpoint.CheckpointFixtures.CONFIG_FILE;
import static adastep.checkpoint.CheckpointFixtures.INDEX_FILE;
import static adastep.checkpoint.CheckpointFixtures.PICKLE_FILE;
import static adastep.checkpoint.CheckpointFixtures.SAFETENSORS_FILE;
import static adastep.checkpoint.CheckpointFixtures.SCHEDULER_FILE;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import adastep.BadInputException;
import adastep.checkpoint.format.Config;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;

/**
 * Checks that each invalid file is rejected with its name and the cause. Runs in a JVM with a small
 * heap.
 */
final class InvalidFileChecks {
  private static final int MAX_CONFIG_BYTES = Config.MAX_BYTES;
  private static final String LFS_POINTER =
      "version https://git-lfs.github.com/spec/v1\noid sha256:" + "0".repeat(64) + "\nsize 9\n";

  /** The three pickles that start the legacy format, each replaced by None. */
  private static final String LEGACY_PREFIX = "\200\2N.N.N.";

  private final Path rootDirectory;
  private int caseCount;

  private InvalidFileChecks(Path rootDirectory) {
    this.rootDirectory = rootDirectory;
  }

  /**
   * Writes each invalid checkpoint into a directory under {@code args[0]}, and tries to open it.
   */
  public static void main(String[] args) throws IOException {
    InvalidFileChecks checks = new InvalidFileChecks(Path.of(args[0]));
    checks.checkConfigs();
    checks.checkSafetensors();
    checks.checkShards();
    checks.checkPickles();
  }

  private void checkConfigs() throws IOException {
    assertFileRejected(CONFIG_FILE, "", "empty");
    assertFileRejected(CONFIG_FILE, LFS_POINTER, "Git LFS pointer");
    assertFileRejected(CONFIG_FILE, "<html>", "not a JSON object");
    assertFileRejected(CONFIG_FILE, "{\"sample_size\": 4,", "not valid JSON");
    assertFileRejected(CONFIG_FILE, "[".repeat(MAX_CONFIG_BYTES), "Nesting limit 32");
    assertFileRejected(CONFIG_FILE, " ".repeat(MAX_CONFIG_BYTES + 1), "limit of 1 MiB");
    assertFileRejected(
        CONFIG_FILE,
        "{\"block_out_channels\":[" + "1,".repeat(MAX_CONFIG_BYTES / 2 - 20) + "1]}",
        "1 to 12 blocks");
    assertFileRejected(
        SCHEDULER_FILE,
        "{\"trained_betas\":[" + "{},".repeat(MAX_CONFIG_BYTES / 3 - 20) + "1]}",
        "finite number");
    assertFileRejected(SCHEDULER_FILE, "{\"num_train_timesteps\": 1e12}", "from 1 to 100000");
    assertFileRejected(
        "model_index.json",
        "{\"vqvae\": [\"diffusers\", \"VQModel\"]}",
        "vqvae/config.json is missing");
  }

  private void checkSafetensors() throws IOException {
    byte[] validBytes = CheckpointFixtures.readResource(SAFETENSORS_FILE);
    assertFileRejected(SAFETENSORS_FILE, "", "empty");
    assertFileRejected(SAFETENSORS_FILE, LFS_POINTER, "Git LFS pointer");
    for (int length : new int[] {5, 100, validBytes.length - 1}) {
      assertFileRejected(SAFETENSORS_FILE, Arrays.copyOf(validBytes, length), "truncated");
    }
    assertFileRejected(
        SAFETENSORS_FILE, Arrays.copyOf(validBytes, validBytes.length + 3), "3 trailing bytes");
    assertFileRejected(SAFETENSORS_FILE, "\0\0\0\0\0\4\0\0{}", "length of 4398046511104 bytes");
    assertFileRejected(
        SAFETENSORS_FILE,
        createSafetensors(1, "F32", "1048576,1048576"),
        "declares shape [1048576, 1048576]");
    assertFileRejected(SAFETENSORS_FILE, createSafetensors(1, "F32", "16384,16384"), "truncated");
    assertFileRejected(SAFETENSORS_FILE, createSafetensors(1, "F16", "1"), "require 2 bytes");
    assertFileRejected(SAFETENSORS_FILE, createSafetensors(1, "I64", "1"), "is stored as int64");
    assertFileRejected(
        SAFETENSORS_FILE, createSafetensors(1, "I32", "1"), "\"I32\": that is not implemented");
    assertFileRejected(
        SAFETENSORS_FILE,
        createSafetensors(1, "F32", "1,".repeat(8) + "1"),
        "at most 8 dimensions");
    assertFileRejected(
        SAFETENSORS_FILE, createSafetensors(10_001, "F32", "1"), "limit of 10000 tensors");
    assertFileRejected(
        SAFETENSORS_FILE,
        CheckpointFixtures.transformHeader(header -> header.replace("[0,16]", "[4,20]")),
        "starts at offset 4");
    assertFileRejected(
        SAFETENSORS_FILE,
        CheckpointFixtures.transformHeader(header -> header.replace("conv_in.bias", "x")),
        "\"conv_in.bias\" is missing");
    assertFileRejected(
        SAFETENSORS_FILE,
        CheckpointFixtures.transformHeader(header -> header.replace("to_k.bias", "query.bias")),
        "twice");
    assertFileRejected(
        SAFETENSORS_FILE,
        CheckpointFixtures.transformHeader(header -> header.replace("[4,3,3,3]", "[3,4,3,3]")),
        "\"conv_in.weight\" has shape [3, 4, 3, 3], but the config requires [4, 3, 3, 3]");

    byte[] bytesWithNan = validBytes.clone();
    Arrays.fill(bytesWithNan, validBytes.length - 4, validBytes.length, (byte) -1);
    assertFileRejected(SAFETENSORS_FILE, bytesWithNan, "contains NaN");

    Path directory = writeCheckpoint(SAFETENSORS_FILE, validBytes);
    String config = Files.readString(directory.resolve(CONFIG_FILE));
    Files.writeString(
        directory.resolve(CONFIG_FILE),
        config.replace("\"add_attention\": true", "\"add_attention\": false"));
    assertRejected(
        directory, SAFETENSORS_FILE, "\"mid_block.attentions.0.group_norm.bias\" is unused");
  }

  private void checkShards() throws IOException {
    assertFileRejected(
        INDEX_FILE,
        CheckpointFixtures.readResource(INDEX_FILE),
        "shard " + CheckpointFixtures.FIRST_SHARD_FILE + " is missing");
    assertFileRejected(
        INDEX_FILE, "{\"weight_map\": {\"a\": \"../a.bin\"}}", "in the directory of the index");
    assertFileRejected(INDEX_FILE, "{}", "\"weight_map\" is missing");
  }

  private void checkPickles() throws IOException {
    byte[] zipBytes = CheckpointFixtures.readResource("views.bin");
    byte[] legacyBytes = CheckpointFixtures.readResource("legacy.bin");
    assertFileRejected(PICKLE_FILE, LFS_POINTER, "Git LFS pointer");
    assertFileRejected(PICKLE_FILE, "<html>", "not a torch.save file");
    assertFileRejected(PICKLE_FILE, Arrays.copyOf(zipBytes, zipBytes.length / 2), "truncated");
    assertFileRejected(PICKLE_FILE, Arrays.copyOf(legacyBytes, 1000), "truncated");
    assertFileRejected(
        PICKLE_FILE, Arrays.copyOf(legacyBytes, legacyBytes.length - 1), "truncated");
    assertFileRejected(
        PICKLE_FILE,
        new String(zipBytes, ISO_8859_1).replace("little", "big   "),
        "not little-endian");
    assertFileRejected(
        PICKLE_FILE,
        new String(zipBytes, ISO_8859_1).replace("data/0", "data/9"),
        "entry \"data/0\" is missing");
    assertFileRejected(
        PICKLE_FILE,
        new String(legacyBytes, ISO_8859_1).replace("FloatStorage", "IntStorage"),
        "\"torch.IntStorage\"");
    assertFileRejected(PICKLE_FILE, createDeflatedZip(), "is compressed");
    assertFileRejected(
        PICKLE_FILE, createDeflatedZip().replace("comment", "commen\377"), "corrupt");
    assertFileRejected(PICKLE_FILE, LEGACY_PREFIX + "cbuiltins\nprint\n)R.", "\"builtins.print\"");
    assertFileRejected(PICKLE_FILE, LEGACY_PREFIX + "\214\2os\214\6getcwd\223)R.", "\"os.getcwd\"");
    assertFileRejected(PICKLE_FILE, LEGACY_PREFIX + "(ios\ngetcwd\n.", "opcode 0x69");
    assertFileRejected(PICKLE_FILE, LEGACY_PREFIX + "}\214\5model}s.", "\"model\" is not a tensor");
    assertFileRejected(PICKLE_FILE, LEGACY_PREFIX + "}]q\0h\0aNs.", "corrupt");
    assertFileRejected(
        PICKLE_FILE, LEGACY_PREFIX + "X\377\377\377\177", "string must have at most 8192 bytes");
    assertFileRejected(
        PICKLE_FILE, LEGACY_PREFIX + "(".repeat(MAX_CONFIG_BYTES), "nesting exceeds the limit");
    for (String opcode : List.of("}", "]", "\205", "\224")) {
      assertFileRejected(
          PICKLE_FILE, LEGACY_PREFIX + "N" + opcode.repeat(MAX_CONFIG_BYTES), "limit of 1 MiB");
    }
  }

  private static byte[] createSafetensors(int tensorCount, String dtype, String shape) {
    String header =
        IntStream.range(0, tensorCount)
            .mapToObj(i ->
                "\"%d\":{\"dtype\":\"%s\",\"shape\":[%s],\"data_offsets\":[%d,%d]}"
                    .formatted(i, dtype, shape, 4 * i, 4 * i + 4))
            .collect(Collectors.joining(",", "{", "}"));
    return CheckpointFixtures.encodeSafetensors(header, new byte[4 * tensorCount]);
  }

  private static String createDeflatedZip() throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ZipOutputStream zip = new ZipOutputStream(bytes)) {
      ZipEntry entry = new ZipEntry("archive/data.pkl");
      entry.setComment("comment");
      zip.putNextEntry(entry);
      zip.write(new byte[MAX_CONFIG_BYTES]);
    }
    return bytes.toString(ISO_8859_1);
  }

  private void assertFileRejected(String fileName, String latin1Content, String expectedCause)
      throws IOException {
    assertFileRejected(fileName, latin1Content.getBytes(ISO_8859_1), expectedCause);
  }

  private void assertFileRejected(String fileName, byte[] content, String expectedCause)
      throws IOException {
    assertRejected(writeCheckpoint(fileName, content), fileName, expectedCause);
  }

  private Path writeCheckpoint(String fileName, byte[] content) throws IOException {
    Path directory =
        CheckpointFixtures.copyResources(
            rootDirectory.resolve("case-" + caseCount++), CONFIG_FILE, SCHEDULER_FILE);
    CheckpointFixtures.writeFile(directory.resolve(fileName), content);
    return directory;
  }

  private static void assertRejected(Path directory, String fileName, String expectedCause) {
    assertThatThrownBy(
            () -> CheckpointFixtures.runModel(directory), "%s: %s", fileName, expectedCause)
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(directory.resolve(fileName).toString(), expectedCause)
        .hasMessageMatching(".{1,500}");
  }
}
