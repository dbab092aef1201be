package adastep.data.source;

import adastep.BadInputException;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.IntStream;

/** Reads the labels that a data set stores in its sample arrays or in sibling files. */
final class ArrayLabels {
  private ArrayLabels() {}

  /**
   * Pairs each sample array of {@code arrayIndex} with a label vector of the same length, in path
   * order. CIFAR batches contain their labels. Returns empty if any array has no labels.
   */
  static Optional<int[]> readLabels(Path root, ArrayIndex arrayIndex) {
    Map<String, int[]> labelsByPath = new HashMap<>();
    Map<String, Long> unpairedCounts = new TreeMap<>(arrayIndex.getLabelCountsByPath());
    List<SampleArray> unlabelledArrays =
        arrayIndex.getArrays().stream()
            .filter(array -> array.labelByteCount() == 0)
            .sorted(Comparator.comparing(SampleArray::path))
            .toList();
    for (SampleArray array : unlabelledArrays) {
      Optional<String> labelPath =
          unpairedCounts.entrySet().stream()
              .filter(entry -> entry.getValue() == array.getSampleCount())
              .map(Map.Entry::getKey)
              .findFirst();
      if (labelPath.isEmpty()) {
        return Optional.empty();
      }
      unpairedCounts.remove(labelPath.get());
      labelsByPath.put(array.path(), Labels.readArrays(root, labelPath.get()::equals));
    }
    if (arrayIndex.getArrays().stream()
        .anyMatch(array -> unpairedCounts.containsValue(array.getSampleCount()))) {
      throw new BadInputException(root + " has ambiguous label arrays: specify a label file");
    }
    IntStream.Builder labels = IntStream.builder();
    arrayIndex.visitArrays((array, in) -> {
      IntStream.of(labelsByPath.getOrDefault(array.path(), new int[0])).forEach(labels);
      for (long i = 0; array.labelByteCount() > 0 && i < array.getSampleCount(); i++) {
        in.skipNBytes(array.labelByteCount() - 1);
        labels.add(in.read());
        in.skipNBytes(array.layout().sampleShape().elements());
      }
    });
    return Optional.of(labels.build().toArray());
  }
}
