package adastep.tune.internal;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class BudgetAllocationTest {
  private static final int LARGE_SAMPLE_ELEMENT_COUNT = 16 * 128 * 128;

  @Test
  void smallHeapReducesSeedCountOnlyForLargeSamples() {
    // Each seed requires 3 MiB for samples and 1.5 MiB for its path. The limit is heapBytes / 2.
    assertThat(countSeeds(12_000, LARGE_SAMPLE_ELEMENT_COUNT, 128L << 20)).isEqualTo(14);
    assertThat(countSeeds(12_000, LARGE_SAMPLE_ELEMENT_COUNT, Long.MAX_VALUE)).isEqualTo(55);
    assertThat(countSeeds(12_000, 28 * 28, 128L << 20)).isEqualTo(55);
  }

  @Test
  void heapOf2GibDoesNotLimitLargestDefaultBudget() {
    assertThat(countSeeds(60_000, LARGE_SAMPLE_ELEMENT_COUNT, 2L << 30)).isEqualTo(256);
  }

  @Test
  void enforcesMinimumSeedCount() {
    assertThat(countSeeds(12_000, LARGE_SAMPLE_ELEMENT_COUNT, 1)).isEqualTo(5);
  }

  private static int countSeeds(long budget, int elementCount, long heapBytes) {
    BudgetAllocation allocation = BudgetAllocation.of(budget, 4, elementCount, heapBytes);
    return allocation.trainingSeedCount() + allocation.heldOutSeedCount();
  }
}
