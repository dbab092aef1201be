package adastep.solver.internal;

import adastep.AdastepException;
import adastep.backend.Buffer;
import adastep.data.ImageSink;
import adastep.model.Autoencoder;
import adastep.model.ScoreModel;
import adastep.solver.Solver;
import java.nio.FloatBuffer;
import org.jspecify.annotations.Nullable;

/**
 * Converts final states to a model's output shape, and rejects non-finite values. Latents are
 * decoded one at a time, so that an image is independent of its batch.
 */
public final class OutputDecoder {
  private final CallGuard guard;
  private final Solver solver;
  private final int stateSize;
  private final int outputSize;
  private final @Nullable Autoencoder decoder;
  private final FloatBuffer latents;

  public OutputDecoder(ScoreModel model, Solver solver, CallGuard guard) {
    this.guard = guard;
    this.solver = solver;
    stateSize = model.spec().shape().elements();
    outputSize = model.getOutputShape().elements();
    decoder =
        model.getOutputShape().equals(model.spec().shape())
            ? null
            : model.getAutoencoder().orElseThrow();
    latents = FloatBuffer.allocate(decoder == null ? 0 : stateSize);
  }

  /**
   * Appends the outputs of the first {@code count} of {@code states} to {@code target}, and sets
   * its limit to their end. It does not allocate.
   */
  public void readOutputs(long firstIndex, int count, Buffer states, FloatBuffer target) {
    int startPosition = target.position();
    target.limit(startPosition + count * outputSize);
    if (decoder == null) {
      states.read(0, target);
      requireFinite(firstIndex, target, startPosition, outputSize);
      return;
    }
    for (int i = 0; i < count; i++) {
      states.read((long) i * stateSize, latents.clear());
      decodeSample(decoder, firstIndex + i, target.limit(startPosition + (i + 1) * outputSize));
    }
  }

  /** Returns a consumer of states that passes their outputs to {@code sink}. */
  public ImageSink wrapSink(ImageSink sink) {
    Autoencoder currentDecoder = decoder;
    if (currentDecoder == null) {
      return (firstIndex, count, states) -> {
        requireFinite(firstIndex, states, 0, stateSize);
        sink.accept(firstIndex, count, states);
      };
    }
    FloatBuffer image = FloatBuffer.allocate(outputSize);
    return (firstIndex, count, states) -> {
      for (int i = 0; i < count; i++) {
        latents.put(0, states, i * stateSize, stateSize);
        decodeSample(currentDecoder, firstIndex + i, image.clear());
        sink.accept(firstIndex + i, 1, image.rewind());
      }
    };
  }

  private void decodeSample(Autoencoder autoencoder, long index, FloatBuffer target) {
    // Vector quantization would hide non-finite latents.
    requireFinite(index, latents.clear(), 0, stateSize);
    guard.throwIfTimedOut();
    int startPosition = target.position();
    autoencoder.decode(latents, target);
    requireFinite(index, target, startPosition, outputSize);
  }

  private void requireFinite(long firstIndex, FloatBuffer values, int startPosition, int size) {
    guard.throwIfCancelled();
    for (int i = startPosition; i < values.limit(); i++) {
      if (!Float.isFinite(values.get(i))) {
        throw new AdastepException(
            "sample %d is not finite. If the network overflowed in 16 bits, use precision float32; if %s diverged, use more steps or clipping"
                .formatted(firstIndex + (i - startPosition) / size, solver));
      }
    }
  }
}
