package adastep.backend;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import adastep.spi.NativeKernels;
import adastep.spi.Philox;
import java.util.Random;
import org.apache.commons.rng.core.source32.Philox4x32;
import org.junit.jupiter.api.Test;

/** Checks the reference kernels against published test vectors, Commons RNG and Eq. 4. */
class JavaKernelsTest extends KernelCases {
  @Override
  protected Backend openBackend() {
    return new JavaBackend();
  }

  @Test
  void philoxMatchesRandom123TestVectors() {
    assertThat(encryptCounter(0, 0, 0, 0, 0))
        .containsExactly(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8);
    assertThat(encryptCounter(-1, -1, -1, -1, -1))
        .containsExactly(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd);
    assertThat(encryptCounter(0x299f31d0a4093822L, 0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344))
        .containsExactly(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1);
  }

  @Test
  void noiseMatchesCommonsRngAtDocumentedCounter() {
    Random random = new Random(2);
    for (int trial = 0; trial < 100; trial++) {
      long seed = random.nextLong();
      long sampleIndex = random.nextLong() >>> 2;
      int step = random.nextInt(StepRow.MAX_STEP);
      Buffer noise = backend.allocate(8);
      backend.kernels().normal(new Batch(8).moveTo(seed, sampleIndex, 1), Purpose.DAE, step, noise);
      // Commons RNG advances the counter before its first block, so this gives elements 4 to 7.
      var referenceGenerator =
          new Philox4x32(
              new int[] {
                (int) seed,
                (int) (seed >>> 32),
                0,
                2 << 24 | step,
                (int) sampleIndex,
                (int) (sampleIndex >>> 32)
              });
      for (int element = 4; element < 8; element += 2) {
        double radius =
            Math.sqrt(-2 * Math.log(((referenceGenerator.nextInt() >>> 1) + 0.5) * 0x1p-31));
        double angle = Math.PI * referenceGenerator.nextInt() * 0x1p-31;
        assertThat((double) noise.toArray()[element])
            .isCloseTo(radius * Math.cos(angle), within(1e-5));
        assertThat((double) noise.toArray()[element + 1])
            .isCloseTo(radius * Math.sin(angle), within(1e-5));
      }
    }
  }

  @Test
  void eulerMaruyamaRowImplementsEquationFour() {
    Buffer x = backend.allocate(1);
    Buffer score = backend.allocate(1);
    Buffer z = backend.allocate(1);
    x.write(new float[] {2});
    score.write(new float[] {-3});
    backend.kernels().normal(new Batch(1), Purpose.STEP, 4, z);
    backend
        .kernels()
        .step(new Batch(1), StepRow.eulerMaruyama(0.5, 4), StepBuffers.inPlace(x, score));
    assertThat(x.toArray()[0]).isCloseTo(2 + 0.5f * (2 + 2 * -3) + z.toArray()[0], within(1e-6f));
  }

  private static int[] encryptCounter(long key, int... counter) {
    Philox.encryptCounter(key, counter);
    return counter;
  }

  @Test
  void rejectsNativeLibraryFromAnotherBuild() {
    NativeKernels.checkSourceHash(0x12, 0x12);
    assertThatThrownBy(() -> NativeKernels.checkSourceHash(0x12, 0x34))
        .hasMessageContaining("hash 34, expected 12");
  }
}
