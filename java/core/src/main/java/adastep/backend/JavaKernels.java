package adastep.backend;

import adastep.backend.JavaBackend.ArrayBuffer;
import adastep.spi.Philox;
import org.jspecify.annotations.Nullable;

/** The kernels as scalar loops in double precision: the reference for the native kernels. */
final class JavaKernels extends Kernels {
  private static final ThreadLocal<Philox> PHILOX = ThreadLocal.withInitial(Philox::new);
  private static final double[] NO_NOISE = new double[4];

  JavaKernels(Backend backend) {
    super(backend);
  }

  @Override
  protected void launchCopy(Buffer source, Buffer target) {
    ((ArrayBuffer) source).copyTo((ArrayBuffer) target);
  }

  @Override
  protected void launchNormal(Batch batch, Purpose purpose, int step, Buffer result) {
    for (int sampleIndex = 0; sampleIndex < batch.getSampleCount(); sampleIndex++) {
      double[] z = NO_NOISE;
      for (long elementIndex = 0; elementIndex < batch.getElementsPerSample(); elementIndex++) {
        z =
            elementIndex % 4 == 0
                ? generateNoise(batch, purpose, sampleIndex, step, elementIndex)
                : z;
        writeElement(
            result,
            sampleIndex * batch.getElementsPerSample() + elementIndex,
            z[(int) (elementIndex % 4)]);
      }
    }
  }

  @Override
  protected void launchStep(Batch batch, StepRow row, StepBuffers buffers) {
    for (int sampleIndex = 0; sampleIndex < batch.getSampleCount(); sampleIndex++) {
      double[] z = NO_NOISE;
      for (long elementIndex = 0; elementIndex < batch.getElementsPerSample(); elementIndex++) {
        z =
            elementIndex % 4 == 0 && row.s() != 0
                ? generateNoise(batch, row.purpose(), sampleIndex, row.step(), elementIndex)
                : z;
        long index = sampleIndex * batch.getElementsPerSample() + elementIndex;
        long outputIndex = sampleIndex * batch.getOutputElementsPerSample() + elementIndex;
        double x = readElement(buffers.x(), index);
        double output = readElement(buffers.output(), outputIndex);
        double x0 = Math.max(-row.clip(), Math.min(row.clip(), row.p() * x + row.q() * output));
        double nextState = row.a() * x + row.b() * output + row.c() * x0;
        for (int j = 0; j < row.getHistoryLength(); j++) {
          nextState += row.d().get(j) * readElement(buffers.history().get(j), index);
        }
        double varianceScale =
            row.k() == 0
                ? 1
                : Math.exp(
                    row.k()
                        * readElement(
                            buffers.output(), outputIndex + batch.getElementsPerSample()));
        writeElement(
            buffers.next(),
            index,
            nextState + row.s() * varianceScale * z[(int) (elementIndex % 4)]);
        writeElement(buffers.record(), index, row.u() * x + row.v() * x0);
      }
    }
  }

  @Override
  protected void launchDaeLoss(
      Batch batch, float p, Buffer noisy, float q, Buffer output, Buffer losses) {
    for (int sampleIndex = 0; sampleIndex < batch.getSampleCount(); sampleIndex++) {
      double sum = 0;
      double[] z = NO_NOISE;
      for (long elementIndex = 0; elementIndex < batch.getElementsPerSample(); elementIndex++) {
        z =
            elementIndex % 4 == 0
                ? generateNoise(batch, Purpose.DAE, sampleIndex, 0, elementIndex)
                : z;
        double stateTerm =
            p == 0
                ? 0
                : p * readElement(noisy, sampleIndex * batch.getElementsPerSample() + elementIndex);
        double outputTerm =
            q
                * readElement(
                    output, sampleIndex * batch.getOutputElementsPerSample() + elementIndex);
        double residual = stateTerm + outputTerm - z[(int) (elementIndex % 4)];
        sum += residual * residual;
      }
      writeElement(losses, sampleIndex, sum / (double) batch.getElementsPerSample());
    }
  }

  @Override
  protected void launchPath(Batch batch, Buffer center, Buffer rows, int drawCount, Buffer result) {
    Philox philox = PHILOX.get();
    for (long index = 0; index < batch.size(); index++) {
      long sampleIndex = batch.getFirstIndex() + index / batch.getElementsPerSample();
      long elementIndex = index % batch.getElementsPerSample();
      double x = 0;
      double[] z = NO_NOISE;
      for (int k = 0; k < 4 * drawCount; k++) {
        z =
            k % 4 == 0
                ? philox.generateNormals(
                    batch.getSeed(), Purpose.PATH, sampleIndex, k / 4, elementIndex)
                : z;
        long rowOffset = 4L * k;
        x =
            readElement(rows, rowOffset) * x
                + readElement(rows, rowOffset + 1) * readElement(center, elementIndex)
                + readElement(rows, rowOffset + 2);
        x += readElement(rows, rowOffset + 3) * z[k % 4];
      }
      writeElement(result, index, x);
    }
  }

  private static double[] generateNoise(
      Batch batch, Purpose purpose, int sampleIndex, int step, long elementIndex) {
    return PHILOX
        .get()
        .generateNormals(
            batch.getSeed(), purpose, batch.getFirstIndex() + sampleIndex, step, elementIndex / 4);
  }

  private static double readElement(@Nullable Buffer buffer, long index) {
    return buffer == null ? 0 : ((ArrayBuffer) buffer).getElement(index);
  }

  private static void writeElement(@Nullable Buffer buffer, long index, double value) {
    if (buffer != null) {
      ((ArrayBuffer) buffer).setElement(index, value);
    }
  }
}
