package adastep.cpu.jni;

import org.bytedeco.javacpp.annotation.CriticalRegion;
import org.bytedeco.javacpp.annotation.NoException;
import org.bytedeco.javacpp.annotation.Platform;
import org.bytedeco.javacpp.annotation.Properties;
import org.bytedeco.javacpp.tools.Info;
import org.bytedeco.javacpp.tools.InfoMap;
import org.bytedeco.javacpp.tools.InfoMapper;

/** Configures JavaCPP's generation of {@code CpuLibrary} from the C header. */
@Properties(
    value = @Platform(include = {"adastep_cpu.h", "source_hash.h"}),
    target = "adastep.cpu.jni.CpuLibrary")
@NoException
@CriticalRegion // prevents JNI from copying a whole array to access a subrange
public class CpuLibraryPreset implements InfoMapper {
  @Override
  public void map(InfoMap infoMap) {
    infoMap.put(
        new Info(
                "adastep_normal_args",
                "adastep_step_args",
                "adastep_dae_loss_args",
                "adastep_path_args")
            .cast()
            .pointerTypes("ByteBuffer"));
  }
}
