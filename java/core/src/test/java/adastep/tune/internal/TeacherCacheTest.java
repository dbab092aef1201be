package adastep.tune.internal;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import adastep.solver.Schedule;
import adastep.solver.ScheduleFile;
import adastep.solver.Solver;
import adastep.testing.ToyModels;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.UUID;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class TeacherCacheTest {
  @Test
  void readsLayoutVersionOneAndIgnoresMismatchedFiles(@TempDir Path cacheRoot) throws IOException {
    Schedule teacherSchedule =
        Schedule.of(ToyModels.createImageModel(ToyModels.BIMODAL_DENOISER), Solver.UNIPC, 500);
    String cacheKey = "1 7 1 " + ScheduleFile.toJson(teacherSchedule);
    Path directory = cacheRoot.resolve(UUID.nameUUIDFromBytes(cacheKey.getBytes(UTF_8)).toString());
    // The signature, two states, one prediction and the sample.
    ByteBuffer bytes = ByteBuffer.allocate(5 * Float.BYTES).order(ByteOrder.LITTLE_ENDIAN);
    bytes.asFloatBuffer().put(new float[] {1, 2, 3, 4, 5});
    Files.write(Files.createDirectory(directory).resolve("3.f32"), bytes.array());
    TeacherCache cache = new TeacherCache(cacheRoot, teacherSchedule, 7, 1);
    float[] signature = {1};

    SamplePath samplePath = cache.loadPath(3, signature, true).orElseThrow();

    assertThat(samplePath.states()).containsExactly(new float[] {2}, new float[] {3});
    assertThat(samplePath.predictions()).containsExactly(new float[] {4});
    assertThat(samplePath.sample()).containsExactly(5);
    assertThat(cache.loadPath(3, new float[] {1.1f}, true)).isEmpty();
    assertThat(cache.loadPath(3, signature, false)).isEmpty();
    assertThat(cache.loadPath(4, signature, true)).isEmpty();
  }
}
