package adastep.data.source;

import adastep.data.PixelRange;
import adastep.data.SampleSource;
import adastep.io.ElementType;
import adastep.model.Shape;
import java.util.function.LongPredicate;

/** Reads the samples of the arrays in {@code arrayIndex}, and converts them to the target shape. */
record ArrayReader(
    ArrayIndex arrayIndex, ArrayRangeDetector rangeDetector, ImagePreprocessor preprocessor) {
  void readSamples(LongPredicate indexFilter, SampleSource.Visitor visitor) {
    long[] nextIndex = {0};
    arrayIndex.visitArrays((array, in) -> {
      float[] values = new float[array.layout().sampleShape().elements()];
      long bytesToSkip = 0;
      for (long i = 0; i < array.getSampleCount(); i++) {
        long index = nextIndex[0]++;
        bytesToSkip += array.labelByteCount();
        if (indexFilter.test(index)) {
          in.skipNBytes(bytesToSkip);
          bytesToSkip = 0;
          array.header().readFiniteElements(in, values, i);
          convertSample(array, values).passToVisitor(index, visitor);
        } else {
          bytesToSkip += (long) values.length * array.header().type().getByteCount();
        }
      }
    });
  }

  private PreparedImage convertSample(SampleArray array, float[] values) {
    Shape targetShape = preprocessor.getTargetShape();
    boolean isBinary = rangeDetector.isBinary(array);
    if (isBinary) {
      rangeDetector.requireBinary(array, values);
    }
    boolean isEightBit =
        !isBinary && targetShape.isImage() && array.header().type() == ElementType.UINT8;
    PixelRange range = isBinary ? PixelRange.UNIT : rangeDetector.getRange(isEightBit);
    SampleArrayLayout layout = array.layout();
    if (layout.sampleShape().equals(targetShape)
        && !layout.channelsLast()
        && !preprocessor.isQuantizing()) {
      PixelValues.normalizeValues(values, range);
      return new PreparedImage(targetShape, values);
    }
    return preprocessor.preprocessImage(layout.toImage(values, range, isEightBit));
  }
}
