package adastep.cuda;

import static org.bytedeco.cuda.global.cudnn.*;

import adastep.AdastepException;
import adastep.cuda.EngineLibraries.AttentionEngine;
import adastep.cuda.EngineLibraries.Engine;
import adastep.cuda.EngineLibraries.EngineProvider;
import adastep.cuda.EngineLibraries.Epilogue;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.bytedeco.cuda.cudart.CUstream_st;
import org.bytedeco.cuda.cudnn.cudnnContext;
import org.bytedeco.javacpp.Pointer;
import org.jspecify.annotations.Nullable;

/** Convolutions and attention through cuDNN's graph API. */
final class Cudnn implements EngineProvider {
  private static final int MAX_ENGINE_COUNT = 64;

  private final cudnnContext handle = new cudnnContext();
  private final ResourceStack cleanup;

  Cudnn(long streamHandle, ResourceStack cleanup) {
    this.cleanup = cleanup;
    checkStatus(cudnnCreate(handle));
    cleanup.addReleaseAction(() -> GraphCapture.runOutsideCapture(() -> cudnnDestroy(handle)));
    checkStatus(cudnnSetStream(handle, new CUstream_st(Pointers.ofAddress(streamHandle))));
  }

  static String getVersion() {
    long version = cudnnGetVersion();
    return version / 10_000 + "." + version / 100 % 100 + "." + version % 100;
  }

  static void checkStatus(int status) {
    if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
      throw new OutOfDeviceMemoryException();
    }
    if (status != CUDNN_STATUS_SUCCESS) {
      throw new CudaException("cuDNN", status, cudnnGetErrorString(status).getString());
    }
  }

  @Override
  public List<Engine> listEngines(ConvolutionShape convolution, Epilogue epilogue) {
    // Some fused engines may ignore a residual's scale.
    if (epilogue.hasTanhGelu() || (epilogue.hasResidual() && epilogue.residualScale() != 1)) {
      return List.of();
    }
    CudnnDescriptor graph =
        createGraph(new CudnnOperations(convolution, cleanup).createOperations(epilogue));
    List<CudnnDescriptor> configurations =
        new ArrayList<>(queryHeuristics(graph, CUDNN_HEUR_MODE_A));
    if (epilogue.equals(Epilogue.NONE)) {
      configurations.addAll(queryHeuristics(graph, CUDNN_HEUR_MODE_FALLBACK));
    }
    return configurations.stream()
        .filter(configuration ->
            hasRequiredNumerics(
                configuration, convolution.isHalfPrecision() || convolution.allowsTf32()))
        .map(configuration -> new LazyPlan(configuration, convolution.getWorkspaceBytes()))
        .<Engine>map(plan ->
            operands ->
                plan.bindAddresses(
                    CudnnOperations.getAddresses(operands), operands.workspaceAddress()))
        .toList();
  }

  @Override
  public List<AttentionEngine> listAttentionEngines(AttentionShape shape) {
    CudnnAttention attention = new CudnnAttention(shape, cleanup);
    return queryHeuristics(createGraph(List.of(attention.createOperation())), CUDNN_HEUR_MODE_A)
        .stream()
        .filter(configuration -> hasRequiredNumerics(configuration, true))
        .map(configuration -> new LazyPlan(configuration, AttentionShape.WORKSPACE_BYTES))
        .<AttentionEngine>map(plan ->
            operands ->
                plan.bindAddresses(attention.getAddresses(operands), operands.workspaceAddress()))
        .toList();
  }

  private CudnnDescriptor createGraph(List<CudnnDescriptor> operations) {
    return new CudnnDescriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, cleanup)
        .setAttribute(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
        .setAttribute(
            CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, createHandleAttribute())
        .finalizeDescriptor();
  }

  private List<CudnnDescriptor> queryHeuristics(CudnnDescriptor graph, int heuristicMode) {
    CudnnDescriptor heuristic =
        new CudnnDescriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, cleanup)
            .setAttribute(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
            .setEnum(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, heuristicMode);
    // Finalisation fails if heuristicMode has no results, which is not an error.
    return cudnnBackendFinalize(heuristic.getHandle()) != CUDNN_STATUS_SUCCESS
        ? List.of()
        : heuristic.getDescriptors(
            CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, MAX_ENGINE_COUNT);
  }

  private static boolean hasRequiredNumerics(
      CudnnDescriptor configuration, boolean allowsTensorCores) {
    return configuration
        .getDescriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
        .get(0)
        .getEnums(
            CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
            CUDNN_TYPE_NUMERICAL_NOTE,
            CUDNN_NUMERICAL_NOTE_TYPE_COUNT)
        .noneMatch(note ->
            note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC
                || note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS
                || note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION
                // Tensor cores round float32 to TF32; Winograd is inaccurate with 11-bit factors.
                || note
                    == (allowsTensorCores
                        ? CUDNN_NUMERICAL_NOTE_WINOGRAD
                        : CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
  }

  private Pointer createHandleAttribute() {
    return Pointers.ofLongs(handle.address());
  }

  /** An execution plan that is built on first use, because that may compile code. */
  private final class LazyPlan {
    private final CudnnDescriptor configuration;
    private final long workspaceBytes;
    private @Nullable CudnnDescriptor cachedPlan;

    LazyPlan(CudnnDescriptor configuration, long workspaceBytes) {
      this.configuration = configuration;
      this.workspaceBytes = workspaceBytes;
    }

    /** Returns a launch on the tensors at {@code addresses}, which is keyed by tensor ID. */
    Runnable bindAddresses(Map<Long, Long> addresses, long workspaceAddress) {
      CudnnDescriptor plan = cachedPlan == null ? buildPlan() : cachedPlan;
      cachedPlan = plan;
      CudnnDescriptor variantPack = createVariantPack(new TreeMap<>(addresses), workspaceAddress);
      return () ->
          checkStatus(cudnnBackendExecute(handle, plan.getHandle(), variantPack.getHandle()));
    }

    private CudnnDescriptor buildPlan() {
      CudnnDescriptor plan =
          new CudnnDescriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, cleanup)
              .setAttribute(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
              .setAttribute(
                  CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, createHandleAttribute())
              .finalizeDescriptor();
      long requiredBytes = plan.getLong(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
      if (requiredBytes > workspaceBytes) {
        throw new AdastepException(
            "engine workspace must be at most %s; got %s"
                .formatted(
                    DeviceAllocator.formatMebibytes(workspaceBytes),
                    DeviceAllocator.formatMebibytes(requiredBytes)));
      }
      return plan;
    }

    private CudnnDescriptor createVariantPack(Map<Long, Long> addresses, long workspaceAddress) {
      long[] tensorIds = addresses.keySet().stream().mapToLong(id -> id).toArray();
      Pointer dataPointers =
          Pointers.ofLongs(addresses.values().stream().mapToLong(address -> address).toArray());
      Pointer workspacePointer = Pointers.ofLongs(workspaceAddress);
      return new CudnnDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, cleanup)
          .setAttribute(
              CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
              CUDNN_TYPE_VOID_PTR,
              tensorIds.length,
              dataPointers)
          .setLongs(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, tensorIds)
          .setAttribute(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, workspacePointer)
          .finalizeDescriptor();
    }
  }
}
