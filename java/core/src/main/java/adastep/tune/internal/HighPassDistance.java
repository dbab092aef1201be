package adastep.tune.internal;

import adastep.model.Shape;
import adastep.tune.Distance;

/**
 * An image distance that is sensitive to high-frequency noise. Few-step samples retain
 * low-amplitude noise in smooth regions, which adds little pixel error but is perceptible and
 * changes the features. Each pixel therefore has a second residual: the high-pass filtered error,
 * attenuated where the reference's texture masks it.
 *
 * @param clipRange the magnitude at which values saturate, and are clamped before filtering
 */
public record HighPassDistance(Shape shape, double clipRange) implements Distance {
  /** The weight of the high-pass error in a flat region, relative to the pixel error. */
  private static final double HIGH_PASS_WEIGHT = 7;

  /** The local standard deviation above which texture masks noise: 4 of 255 gray levels. */
  private static final double MASKING_STD_DEV = 0.03;

  @Override
  public float[] computeResiduals(float[] sample, float[] reference) {
    int elementCount = reference.length;
    int height = shape.height();
    int width = shape.width();
    float[] residuals = new float[2 * elementCount];
    float[] clampedError = new float[elementCount];
    for (int i = 0; i < elementCount; i++) {
      residuals[i] = sample[i] - reference[i];
      clampedError[i] = (float) (clampToClipRange(sample[i]) - clampToClipRange(reference[i]));
    }
    for (int i = 0; i < elementCount; i++) {
      int x = i % width;
      int y = i / width % height;
      double neighborCount = 0;
      double errorSum = 0;
      double referenceSum = 0;
      double referenceSumOfSquares = 0;
      for (int dy = y > 0 ? -1 : 0; dy <= (y + 1 < height ? 1 : 0); dy++) {
        for (int dx = x > 0 ? -1 : 0; dx <= (x + 1 < width ? 1 : 0); dx++) {
          int neighborIndex = i + dy * width + dx;
          neighborCount++;
          errorSum += clampedError[neighborIndex];
          referenceSum += reference[neighborIndex];
          referenceSumOfSquares += (double) reference[neighborIndex] * reference[neighborIndex];
        }
      }
      double variance =
          Math.max(0, referenceSumOfSquares - referenceSum * referenceSum / neighborCount)
              / neighborCount;
      double highPassWeight =
          HIGH_PASS_WEIGHT
              * MASKING_STD_DEV
              / Math.sqrt(MASKING_STD_DEV * MASKING_STD_DEV + variance);
      residuals[elementCount + i] =
          (float) (highPassWeight * (clampedError[i] - errorSum / neighborCount));
    }
    return residuals;
  }

  private double clampToClipRange(float value) {
    return Math.clamp(value, -clipRange, clipRange);
  }
}
