package adastep.spi;

import adastep.backend.Batch;
import java.util.List;
import java.util.Optional;

/** A predictor with optional support for capturing an entire schedule as one launch. */
public interface CapturingPredictor {
  /**
   * Captures a model call at each of the most recently prepared levels, followed by the
   * corresponding entry of {@code steps}, for batches of the size of {@code batch}. The result is
   * valid until the predictor is closed or prepared again.
   */
  Optional<CapturedSchedule> captureSchedule(Batch batch, List<CapturedSchedule.Step> steps);
}
