package adastep.tune.internal;

import adastep.io.ResultCache;
import adastep.solver.Schedule;
import adastep.solver.ScheduleFile;
import adastep.tune.Distance;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Stores teacher runs on disk, one file per sample index, for resumed and later tuning runs. The
 * fingerprint of an external model does not cover its weights or prompts, so each file starts with
 * a signature, the result of one model call, which must match when the file is loaded.
 */
public final class TeacherCache {
  /** Part of the cache key, so that files of another layout are never read. */
  private static final int LAYOUT_VERSION = 1;

  /**
   * A relative tolerance that exceeds the nondeterminism of a 16-bit network, and is far below the
   * effect of a prompt change.
   */
  private static final double SIGNATURE_TOLERANCE = 3e-3;

  private final ResultCache cache;
  private final int stepCount;
  private final int elementCount;

  public TeacherCache(Path rootDirectory, Schedule teacherSchedule, long seed, int elementCount) {
    String cacheKey =
        LAYOUT_VERSION
            + " "
            + seed
            + " "
            + elementCount
            + " "
            + ScheduleFile.toJson(teacherSchedule);
    this.cache = ResultCache.openSubdirectory(rootDirectory, cacheKey);
    this.stepCount = teacherSchedule.steps();
    this.elementCount = elementCount;
  }

  /**
   * Returns the run of sample {@code sampleIndex} if its file is complete and {@code signature}
   * matches.
   *
   * @param traced whether the file must contain the intermediate states and predictions
   */
  Optional<SamplePath> loadPath(long sampleIndex, float[] signature, boolean traced) {
    int floatCount = (traced ? 2 * stepCount + 2 : 1) * signature.length + elementCount;
    return cache
        .readFloats(getFileName(sampleIndex), floatCount)
        .flatMap(values -> decodePath(FloatBuffer.wrap(values), signature, traced));
  }

  void savePath(long sampleIndex, float[] signature, SamplePath path) {
    List<float[]> arrays =
        Stream.of(List.of(signature), path.states(), path.predictions(), List.of(path.sample()))
            .flatMap(List::stream)
            .toList();
    cache.writeFloats(getFileName(sampleIndex), FloatVectors.concatenateVectors(arrays));
  }

  private Optional<SamplePath> decodePath(FloatBuffer source, float[] signature, boolean traced) {
    int subsampleSize = signature.length;
    if (Distance.RMS.between(readArray(source, subsampleSize), signature)
        > SIGNATURE_TOLERANCE * FloatVectors.computeRms(signature)) {
      return Optional.empty();
    }
    List<float[]> states = readArrays(source, traced ? stepCount + 1 : 0, subsampleSize);
    List<float[]> predictions = readArrays(source, traced ? stepCount : 0, subsampleSize);
    return Optional.of(new SamplePath(states, predictions, readArray(source, elementCount)));
  }

  private static String getFileName(long sampleIndex) {
    return sampleIndex + ".f32";
  }

  private static List<float[]> readArrays(FloatBuffer source, int arrayCount, int arrayLength) {
    return IntStream.range(0, arrayCount).mapToObj(_ -> readArray(source, arrayLength)).toList();
  }

  private static float[] readArray(FloatBuffer source, int arrayLength) {
    float[] array = new float[arrayLength];
    source.get(array);
    return array;
  }
}
