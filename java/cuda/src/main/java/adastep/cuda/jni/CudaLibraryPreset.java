package adastep.cuda.jni;

import java.util.List;
import org.bytedeco.javacpp.annotation.NoException;
import org.bytedeco.javacpp.annotation.Platform;
import org.bytedeco.javacpp.annotation.Properties;
import org.bytedeco.javacpp.tools.Info;
import org.bytedeco.javacpp.tools.InfoMap;
import org.bytedeco.javacpp.tools.InfoMapper;

/** The JavaCPP configuration that generates {@code CudaLibrary} from the C header. */
@Properties(
    value = @Platform(include = {"adastep_cuda.h", "source_hash.h"}),
    target = "adastep.cuda.jni.CudaLibrary")
@NoException
public class CudaLibraryPreset implements InfoMapper {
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
    // JavaCPP generates unchecked overrides for each struct.
    for (String structName :
        List.of(
            "adastep_cuda_device",
            "adastep_cuda_tensor",
            "adastep_cuda_group_norm_args",
            "adastep_cuda_rows",
            "adastep_cuda_layer_norm_args",
            "adastep_cuda_linear_epilogue_args",
            "adastep_cuda_block_args",
            "adastep_cuda_block_sizes",
            "adastep_cuda_layer")) {
      infoMap.put(
          new Info(structName)
              .pointerTypes(structName)
              .annotations("@SuppressWarnings(\"unchecked\")"));
    }
    infoMap.put(new Info("adastep_address").cast().valueTypes("long").pointerTypes("long[]"));
  }
}
