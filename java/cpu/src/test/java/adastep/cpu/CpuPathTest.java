package adastep.cpu;

import adastep.analytic.PathMoments;
import adastep.backend.Backend;
import adastep.paper.GaussianTask;
import org.junit.jupiter.api.Test;

class CpuPathTest {
  @Test
  void matchesClosedFormMoments() {
    try (Backend backend = new CpuProvider().openBackend(0, 2)) {
      PathMoments.assertMomentsMatch(
          backend,
          GaussianTask.LARGE_OSCILLATION.createPath(GaussianTask.createUniformTimes(3, 9)),
          10_000_000);
      PathMoments.assertMomentsMatch(
          backend,
          GaussianTask.SMALL_OSCILLATION.createPath(GaussianTask.createUniformTimes(3, 100)),
          1_000_000);
    }
  }
}
