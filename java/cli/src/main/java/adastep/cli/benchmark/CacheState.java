package adastep.cli.benchmark;

import java.util.Locale;

/** Whether a timed call's arrays are in the cache. */
public enum CacheState {
  /** Calls rotate through arrays whose total size far exceeds the cache. */
  COLD,
  /** Every call uses the same arrays, which stay cached if they fit. */
  WARM;

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
