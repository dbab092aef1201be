package adastep.cuda;

import adastep.BadInputException;
import java.io.File;
import java.util.List;
import java.util.Properties;
import java.util.stream.Collectors;
import org.bytedeco.javacpp.Loader;
import org.jspecify.annotations.Nullable;

/** The cuDNN and cuBLASLt libraries installed on the host, called through the JavaCPP presets. */
final class NvidiaLibraries implements EngineLibraries {
  static final NvidiaLibraries HOST = new NvidiaLibraries();

  private static final String LINK_PATH_PROPERTY = "platform.linkpath";

  private @Nullable String versions;

  /** Cached because only the first failed class initialisation reports its cause. */
  private @Nullable String failureMessage;

  private NvidiaLibraries() {}

  @Override
  public synchronized String loadLibraries() {
    if (versions == null && failureMessage == null) {
      try {
        versions = loadAndGetVersions();
      } catch (LinkageError e) {
        failureMessage = getRootMessage(e);
      }
    }
    if (versions != null) {
      return versions;
    }
    throw new BadInputException(
        "networks on a GPU need cuDNN 9, cuBLAS 13 and the CUDA 13 runtime (%s): %s"
            .formatted(failureMessage, LibraryPath.INSTALL_INSTRUCTIONS));
  }

  @Override
  public EngineProvider openEngines(CudaStream stream, ResourceStack cleanup) {
    EngineProvider cudnnProvider = new Cudnn(stream.getStreamHandle(), cleanup);
    EngineProvider cublasProvider = new CublasLt(stream.getStreamHandle(), cleanup);
    return new EngineProvider() {
      @Override
      public List<Engine> listEngines(ConvolutionShape convolution, Epilogue epilogue) {
        List<Engine> productEngines =
            convolution.isMatrixProduct()
                ? cublasProvider.listEngines(convolution, epilogue)
                : List.of();
        return productEngines.isEmpty()
            ? cudnnProvider.listEngines(convolution, epilogue)
            : productEngines;
      }

      @Override
      public List<AttentionEngine> listAttentionEngines(AttentionShape attention) {
        return cudnnProvider.listAttentionEngines(attention);
      }
    };
  }

  /**
   * Loads the libraries and returns their versions. The system loader resolves those that are not
   * on the {@link LibraryPath}.
   */
  private static String loadAndGetVersions() {
    LibraryPath libraryPath = LibraryPath.ofHost();
    Properties javacppProperties = Loader.loadProperties();
    String configuredPath = javacppProperties.getProperty(LINK_PATH_PROPERTY, "");
    String discoveredPath =
        LibraryPath.REQUIRED_LIBRARIES.stream()
            .flatMap(libraryName -> libraryPath.findDirectory(libraryName).stream())
            .collect(Collectors.joining(File.pathSeparator));
    javacppProperties.setProperty(
        LINK_PATH_PROPERTY, configuredPath.isEmpty() ? discoveredPath : configuredPath);
    try {
      return "cuDNN " + Cudnn.getVersion() + " and cuBLASLt " + CublasLt.getVersion();
    } finally {
      javacppProperties.setProperty(LINK_PATH_PROPERTY, configuredPath);
    }
  }

  /** Returns the root cause's message, without the path of the dependent JNI library. */
  private static String getRootMessage(Throwable error) {
    Throwable cause = error.getCause();
    return cause != null
        ? getRootMessage(cause)
        : String.valueOf(error.getMessage()).replaceFirst("^.*libjni\\w+\\.so: ", "");
  }
}
