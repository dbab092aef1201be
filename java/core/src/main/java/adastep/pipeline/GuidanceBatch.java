package adastep.pipeline;

import adastep.BadInputException;
import adastep.Lifetime;
import adastep.backend.Batch;
import adastep.backend.Buffer;
import adastep.backend.Kernels;
import adastep.backend.StepBuffers;
import adastep.backend.StepRow;
import adastep.model.Level;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Collects samples into one network call, in which a guided sample has two adjacent rows, and
 * combines their predictions. A learned variance is the conditional row's. Repeated calls on the
 * same buffers and scales do not allocate.
 */
final class GuidanceBatch implements AutoCloseable {
  private static final int MAX_CACHED_SCALES = 1024;

  /** Slices of one sample each, of the most recently used buffer. */
  private static final class SampleSlices {
    private final long sampleSize;
    private final List<Buffer> slices = new ArrayList<>();
    private @Nullable Buffer source;

    SampleSlices(long sampleSize) {
      this.sampleSize = sampleSize;
    }

    Buffer getSlice(Buffer buffer, int offset) {
      if (!buffer.equals(source)) {
        source = buffer;
        slices.clear();
      }
      while (slices.size() <= offset) {
        slices.add(buffer.slice(slices.size() * sampleSize, sampleSize));
      }
      return slices.get(offset);
    }
  }

  private final Kernels kernels;
  private final DenoiserPredictor predictor;
  private final Lifetime lifetime;
  private final Batch singleSample;
  private final Buffer inputs;
  private final Buffer outputs;
  private final SampleSlices inputRows;
  private final SampleSlices outputRows;
  private final SampleSlices callerInputs;
  private final SampleSlices callerOutputs;
  private final double[] timesteps;
  private final Conditioning[] conditionings;

  /** Each conditional row's destination. An unconditional row has null. */
  private final @Nullable Buffer[] targets;

  private final double[] scales;

  /**
   * Entry {@code i} overwrites output row {@code i} with its combination with row {@code i + 1}.
   */
  private final List<StepBuffers> rowPairs = new ArrayList<>();

  private final List<StepRow> cachedCoefficients = new ArrayList<>();
  private int rowCount;

  GuidanceBatch(Denoiser denoiser, int maxSampleCount) {
    int maxRowCount = (int) Math.min(Integer.MAX_VALUE, 2L * maxSampleCount);
    Batch fullBatch = denoiser.spec().newBatch().moveTo(0, 0, maxRowCount);
    kernels = denoiser.backend().kernels();
    predictor = denoiser.createRawPredictor(maxRowCount);
    lifetime = denoiser.getNetwork().getLifetime().createChild("predictor", predictor::close);
    try {
      inputs = denoiser.backend().allocate(fullBatch.size());
      lifetime.createChild("predictor", inputs::close);
      outputs = denoiser.backend().allocate(fullBatch.getOutputSize());
      lifetime.createChild("predictor", outputs::close);
    } catch (RuntimeException e) {
      lifetime.close();
      throw e;
    }
    singleSample = new Batch(fullBatch.getElementsPerSample());
    inputRows = new SampleSlices(fullBatch.getElementsPerSample());
    callerInputs = new SampleSlices(fullBatch.getElementsPerSample());
    outputRows = new SampleSlices(fullBatch.getOutputElementsPerSample());
    callerOutputs = new SampleSlices(fullBatch.getOutputElementsPerSample());
    timesteps = new double[maxRowCount];
    conditionings = new Conditioning[maxRowCount];
    targets = new Buffer[maxRowCount];
    scales = new double[maxRowCount];
    for (int row = 0; row + 1 < maxRowCount; row++) {
      rowPairs.add(
          StepBuffers.inPlace(
              outputRows.getSlice(outputs, row), outputRows.getSlice(outputs, row + 1)));
    }
  }

  void prepareLevels(List<Level> levels) {
    predictor.prepare(levels);
  }

  GuidanceBatch clearSamples() {
    rowCount = 0;
    return this;
  }

  /** Adds sample {@code offset} of {@code x}, whose prediction goes to that of {@code output}. */
  void addSample(Level level, Conditioning conditioning, Buffer x, Buffer output, int offset) {
    addRow(level.time(), conditioning, callerInputs.getSlice(x, offset));
    targets[rowCount - 1] = callerOutputs.getSlice(output, offset);
  }

  /** Adds the unconditional row of the sample that {@link #addSample} has just added. */
  void guideLastSample(Conditioning unconditional, double scale) {
    int conditionalRow = rowCount - 1;
    addRow(timesteps[conditionalRow], unconditional, inputRows.getSlice(inputs, conditionalRow));
    scales[conditionalRow] = scale;
  }

  void runSamples() {
    predictor.predictSamples(rowCount, timesteps, conditionings, inputs, outputs);
    for (int row = 0; row < rowCount; row++) {
      if (scales[row] != 1) {
        kernels.step(singleSample, getCoefficients(scales[row]), rowPairs.get(row));
      }
      Buffer target = targets[row];
      if (target != null) {
        kernels.copyBuffer(outputRows.getSlice(outputs, row), target);
      }
    }
  }

  @Override
  public void close() {
    lifetime.close();
  }

  private void addRow(double timestep, Conditioning conditioning, Buffer state) {
    if (rowCount == timesteps.length) {
      throw new BadInputException(
          "the sample count must be at most the predictor's batch size " + rowCount / 2);
    }
    kernels.copyBuffer(state, inputRows.getSlice(inputs, rowCount));
    timesteps[rowCount] = timestep;
    conditionings[rowCount] = conditioning;
    targets[rowCount] = null;
    scales[rowCount] = 1;
    rowCount++;
  }

  private StepRow getCoefficients(double scale) {
    for (int i = 0; i < cachedCoefficients.size(); i++) {
      if (cachedCoefficients.get(i).a() == scale) {
        return cachedCoefficients.get(i);
      }
    }
    if (cachedCoefficients.size() == MAX_CACHED_SCALES) {
      cachedCoefficients.clear();
    }
    cachedCoefficients.add(StepRow.of(scale, 1 - scale, 0));
    return cachedCoefficients.getLast();
  }
}
