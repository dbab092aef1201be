package adastep.checkpoint.format;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;

/** Reads a safetensors file: the length of a JSON header, the header, and the tensors' bytes. */
final class Safetensors {
  static final String METADATA_KEY = "__metadata__";

  /** A double represents every integer up to this value exactly. */
  private static final long MAX_EXACT_INTEGER = 1L << 53;

  private record HeaderEntry(long startOffset, StoredTensor tensor) {}

  private Safetensors() {}

  static Config readHeader(MappedFile file) {
    long headerLength = file.readRange(0, Long.BYTES).getLong();
    if (headerLength < 0 || headerLength > Config.MAX_BYTES) {
      throw file.createException(
          "not a safetensors file: the header length of %s bytes exceeds the limit of 1 MiB"
              .formatted(Long.toUnsignedString(headerLength)));
    }
    return Config.parse(file.name, file.readRange(Long.BYTES, (int) headerLength).array());
  }

  static List<StoredTensor> readTensors(MappedFile file) {
    Config header = readHeader(file);
    long dataOffset = Long.BYTES + file.readRange(0, Long.BYTES).getLong();
    List<HeaderEntry> entries = new ArrayList<>();
    for (String tensorName : header.getKeys()) {
      if (!tensorName.equals(METADATA_KEY)) {
        entries.add(parseEntry(tensorName, header.getObject(tensorName), file, dataOffset));
      }
    }
    // The format allows no gaps or overlaps, so either indicates a corrupt header.
    entries.sort(Comparator.comparingLong(HeaderEntry::startOffset));

    long endOffset = 0;
    for (HeaderEntry entry : entries) {
      if (entry.startOffset != endOffset) {
        throw entry.tensor.createException(
            "starts at offset "
                + entry.startOffset
                + ", but the previous tensor ends at "
                + endOffset);
      }
      endOffset += entry.tensor.getByteCount();
    }
    if (dataOffset + endOffset != file.size) {
      throw file.createException(
          "has " + (file.size - dataOffset - endOffset) + " trailing bytes after the last tensor");
    }
    return entries.stream().map(HeaderEntry::tensor).toList();
  }

  private static HeaderEntry parseEntry(
      String tensorName, Config entry, MappedFile file, long dataOffset) {
    if (!entry.hasValue("dtype")) {
      throw entry.createException("dtype", "it is required for every tensor");
    }
    StorageType type = StorageType.valueOf(entry.getChoice("dtype", "F32", "F16", "BF16", "I64"));
    long[] shape = entry.getLongs("shape", 0, MAX_EXACT_INTEGER);
    long[] offsetRange = entry.getLongs("data_offsets", 0, MAX_EXACT_INTEGER);
    if (offsetRange.length != 2) {
      throw entry.createException("data_offsets", "expected a start offset and an end offset");
    }
    StoredTensor tensor =
        new StoredTensor(
            tensorName,
            file,
            type,
            dataOffset + offsetRange[0],
            shape,
            StoredTensor.computeRowMajorStrides(shape));
    if (tensor.getByteCount() != offsetRange[1] - offsetRange[0]) {
      throw entry.createException(
          "data_offsets", "the shape and dtype require " + tensor.getByteCount() + " bytes");
    }
    return new HeaderEntry(offsetRange[0], tensor);
  }
}
