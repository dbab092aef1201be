package adastep;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

class LifetimeTest {
  private final List<String> freedNames = new ArrayList<>();
  private final Lifetime device = Lifetime.createRoot("device", () -> freedNames.add("device"));

  @Test
  void freesChildrenFirstAndOnlyAfterTheLastUse() {
    Lifetime buffer = device.createChild("buffer", () -> freedNames.add("buffer"));
    buffer.beginUse();
    device.close();
    device.close();
    assertThat(freedNames).isEmpty();
    assertThatThrownBy(buffer::beginUse).hasMessage("the buffer is closed");
    buffer.endUse();
    assertThat(freedNames).containsExactly("buffer", "device");
  }

  @Test
  void activeUseDefersCleanupOfSiblings() {
    device.createChild("weights", () -> freedNames.add("weights"));
    Lifetime program = device.createChild("program", () -> freedNames.add("program"));
    program.createChild("arena", () -> freedNames.add("arena"));
    program.beginUse();
    device.close();
    program.close();
    assertThat(freedNames).isEmpty();
    program.endUse();
    assertThat(freedNames).containsExactly("arena", "program", "weights", "device");
  }

  @Test
  void freesChildOfClosedParent() {
    device.close();
    assertThatThrownBy(() -> device.createChild("buffer", () -> freedNames.add("buffer")))
        .hasMessage("the device is closed");
    assertThat(freedNames).containsExactly("device", "buffer");
  }
}
