package adastep.nn;

/**
 * The sizes of a text-conditional denoiser's inputs that its config does not record.
 *
 * @param tokenCount the length of the text encoder's output
 * @param timeIdCount the length of SDXL's {@code time_ids}: 6, or 5 for the refiner
 */
public record TextShape(int tokenCount, int timeIdCount) {
  public static final TextShape DEFAULT = new TextShape(77, 6);
}
