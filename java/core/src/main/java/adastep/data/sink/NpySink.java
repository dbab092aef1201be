package adastep.data.sink;

import adastep.data.ImageSink;
import adastep.io.AtomicFile;
import adastep.io.Npy;
import adastep.model.Shape;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** Streams samples into one float32 {@code .npy} array. */
public final class NpySink implements ImageSink {
  private final Path path;
  private @Nullable AtomicFile file;
  private int elementsPerSample;

  public NpySink(Path path) {
    this.path = path;
  }

  @Override
  public void beginOutput(Shape shape, long firstIndex, long sampleCount) {
    AtomicFile.checkWritable(path);
    elementsPerSample = shape.elements();
    file = AtomicFile.open(path, (double) sampleCount * elementsPerSample * Float.BYTES);
    file.append(out -> Npy.writeHeader(out, sampleCount, shape.dimensions()));
  }

  @Override
  public void accept(long firstIndex, int sampleCount, FloatBuffer samples) {
    requireFile().append(out -> Npy.writeFloats(out, samples, sampleCount * elementsPerSample));
  }

  @Override
  public void finishOutput() {
    try (AtomicFile output = requireFile()) {
      output.commit();
    }
  }

  @Override
  public void abortOutput() {
    if (file != null) {
      file.close();
    }
  }

  private AtomicFile requireFile() {
    return Objects.requireNonNull(file, "beginOutput() must be called first");
  }
}
