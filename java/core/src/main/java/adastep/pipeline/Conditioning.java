package adastep.pipeline;

import adastep.BadInputException;
import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * The inputs of a {@link Denoiser} for one sample, apart from its state and timestep. It is
 * immutable, provided that the caller does not modify the arrays that it has passed.
 */
public final class Conditioning {
  static final int NO_LABEL = -1;

  public static final Conditioning NONE =
      new Conditioning(NO_LABEL, HostVector.EMPTY, HostVector.EMPTY, HostVector.EMPTY);

  /** Lets a sampling loop look up ImageNet's labels and its null label without allocating. */
  private static final Conditioning[] COMMON_LABELS =
      IntStream.range(0, 1024).mapToObj(NONE::withLabel).toArray(Conditioning[]::new);

  final int label;
  final HostVector hiddenStates;
  final HostVector pooledText;
  final HostVector image;

  private Conditioning(
      int label, HostVector hiddenStates, HostVector pooledText, HostVector image) {
    this.label = label;
    this.hiddenStates = hiddenStates;
    this.pooledText = pooledText;
    this.image = image;
  }

  public static Conditioning ofLabel(int label) {
    return label >= 0 && label < COMMON_LABELS.length
        ? COMMON_LABELS[label]
        : NONE.withLabel(label);
  }

  /** Wraps a text encoder's output, of shape {@code [tokens, width]}. */
  public static Conditioning ofText(float[] hiddenStates) {
    return new Conditioning(
        NO_LABEL, new HostVector(hiddenStates), HostVector.EMPTY, HostVector.EMPTY);
  }

  public Conditioning withLabel(int newLabel) {
    if (newLabel < 0) {
      throw new BadInputException("label must be at least 0; got " + newLabel);
    }
    return new Conditioning(newLabel, hiddenStates, pooledText, image);
  }

  /** Returns a copy with SDXL's {@code text_embeds} and {@code time_ids}. */
  public Conditioning withPooledText(float[] textEmbeds, float[] timeIds) {
    float[] values = Arrays.copyOf(textEmbeds, textEmbeds.length + timeIds.length);
    System.arraycopy(timeIds, 0, values, textEmbeds.length, timeIds.length);
    return new Conditioning(label, hiddenStates, new HostVector(values), image);
  }

  /** Returns a copy with the input channels that follow the state's, as {@code [C, H, W]}. */
  public Conditioning withImage(float[] planes) {
    return new Conditioning(label, hiddenStates, pooledText, new HostVector(planes));
  }
}
