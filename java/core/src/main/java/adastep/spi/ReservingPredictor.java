package adastep.spi;

/** A predictor whose device memory depends on the guidance scale of a call. */
public interface ReservingPredictor {
  /**
   * Allocates the memory of calls with the scale {@code guidance} before the first one, so that the
   * caller can reduce a batch size that does not fit.
   */
  void reserveMemory(double guidance);
}
