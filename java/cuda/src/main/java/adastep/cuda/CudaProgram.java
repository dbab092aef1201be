package adastep.cuda;

import adastep.Lifetime;
import adastep.backend.Batch;
import adastep.backend.Kernels;
import adastep.cuda.jni.CudaLibrary;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_tensor;
import adastep.graph.Node;
import adastep.graph.fusion.FusedGraph;
import adastep.graph.fusion.Transfer;
import adastep.spi.Bindings;
import adastep.spi.CapturedSchedule;
import adastep.spi.DeviceProgram;
import java.util.List;
import java.util.Optional;

/**
 * A network as one captured graph on fixed addresses, with separate launches that import and export
 * the caller's buffers. It always computes the full batch, so an image's output is bitwise
 * independent of {@code imageCount}.
 */
final class CudaProgram extends DeviceProgram {
  private final CudaBackend backend;
  private final CudaStream stream;
  private final FusedGraph graph;
  private final int batchSize;
  private final List<adastep_cuda_tensor> importedTensors;
  private final List<adastep_cuda_tensor> exportedTensors;
  private final List<? extends Node> networkSteps;
  private final LaunchSequence launchSequence;
  private final GraphCapture networkGraph;
  private final ResourceStack cleanup;
  private final Lifetime lifetime;

  CudaProgram(
      CudaBackend backend,
      TensorLayout layout,
      int batchSize,
      DeviceWeights weights,
      Lifetime ownerLifetime,
      ResourceStack cleanup) {
    super(backend, layout.graph(), batchSize);
    this.backend = backend;
    this.cleanup = cleanup;
    this.batchSize = batchSize;
    stream = backend.getStream();
    graph = layout.graph();
    // Other threads may launch on the back end's stream, so tuning and capture use a second stream.
    CudaStream mainStream = stream.openSibling(cleanup);
    mainStream.activateDevice();
    ProgramContext context =
        new ProgramContext(
            mainStream,
            layout,
            batchSize,
            weights,
            backend.createEngineChooser(mainStream, cleanup));
    networkSteps = backend.createBlockTuner(context).chooseSteps();
    ProgramMemory memoryPlan = ProgramMemory.of(layout, batchSize, networkSteps);
    // Freeing waits for the allocating stream, which may still have work after a failed set-up.
    ProgramMemory memory =
        memoryPlan.withBaseAddress(
            mainStream.getAllocator().allocateDeviceMemory(memoryPlan.getTotalBytes(), cleanup));
    importedTensors =
        graph.getImports().stream().map(Transfer::tensor).map(memory::describeTensor).toList();
    exportedTensors = graph.getExportedTensors().stream().map(memory::describeTensor).toList();
    for (Transfer input : graph.getImports()) {
      mainStream.fillBytes(memory.getAddress(input.tensor()), 0, memory.countBytes(input.tensor()));
    }
    mainStream.synchronizeStream();
    launchSequence = new LaunchSequence(backend, memory, context, cleanup);
    backend.getEngineCache().saveChoices();
    networkGraph =
        GraphCapture.captureLaunches(
            launchSequence.getStream(), launchSequence::launchAllSteps, cleanup);
    lifetime = ownerLifetime.createChild("program", this::releaseResources);
  }

  /** Returns the operations, {@link FusedBlock}s and {@link DeferredGate}s of one call. */
  List<? extends Node> getNetworkSteps() {
    return networkSteps;
  }

  @Override
  protected Lifetime getLifetime() {
    return lifetime;
  }

  @Override
  protected void launchBatch(int imageCount, Bindings bindings) {
    importInputs(stream, imageCount, bindings);
    networkGraph.launchGraph(stream);
    exportOutputs(stream, imageCount, bindings);
  }

  @Override
  protected double[] launchTimed(Bindings bindings) {
    importInputs(stream, batchSize, bindings);
    stream.synchronizeStream();
    return launchSequence.timeOperations();
  }

  /**
   * Captures the network's operations again for each of {@code steps}, because a graph cannot be
   * launched during a capture.
   */
  @Override
  protected Optional<CapturedSchedule> captureLaunches(
      Batch imageBatch, List<CapturedSchedule.Step> steps, List<Bindings> stepBindings) {
    CudaStream captureStream = launchSequence.getStream();
    long originAddress =
        stream.getAllocator().allocateDeviceMemory(CudaLibrary.ADASTEP_ORIGIN_BYTES, cleanup);
    Kernels kernels = new CudaKernels(backend, captureStream.getQueueHandle(), originAddress);
    Runnable scheduleLaunch =
        () -> {
          for (int i = 0; i < steps.size(); i++) {
            importInputs(captureStream, imageBatch.getSampleCount(), stepBindings.get(i));
            launchSequence.launchAllSteps();
            exportOutputs(captureStream, imageBatch.getSampleCount(), stepBindings.get(i));
            kernels.step(imageBatch, steps.get(i).row(), steps.get(i).buffers());
          }
        };
    GraphCapture scheduleGraph =
        GraphCapture.captureLaunches(captureStream, scheduleLaunch, cleanup);
    return Optional.of(batch -> {
      CudaStream.checkStatus(
          CudaLibrary.adastep_cuda_set_origin(
              stream.getQueueHandle(), originAddress, batch.getSeed(), batch.getFirstIndex()));
      scheduleGraph.launchGraph(stream);
    });
  }

  private void importInputs(CudaStream launchStream, int imageCount, Bindings bindings) {
    for (int i = 0; i < importedTensors.size(); i++) {
      Transfer input = graph.getImports().get(i);
      CudaStream.checkStatus(
          CudaLibrary.adastep_cuda_import_images(
              launchStream.getQueueHandle(),
              bindings.getInput(input.bindingIndex()).address(),
              imageCount,
              input.isPlanar() ? 1 : 0,
              bindings.isShared(input.bindingIndex()) ? 1 : 0,
              input.scale(),
              input.shift(),
              importedTensors.get(i)));
    }
  }

  private void exportOutputs(CudaStream launchStream, int imageCount, Bindings bindings) {
    for (int i = 0; i < exportedTensors.size(); i++) {
      Transfer output = graph.getExports().get(i);
      CudaStream.checkStatus(
          CudaLibrary.adastep_cuda_export_images(
              launchStream.getQueueHandle(),
              exportedTensors.get(i),
              imageCount,
              output.isPlanar() ? 1 : 0,
              bindings.getOutput(output.bindingIndex()).address()));
    }
  }

  /** Synchronises first, because the engines must outlive the last graph launch. */
  private void releaseResources() {
    CudaLibrary.adastep_cuda_synchronize_queue(stream.getQueueHandle());
    cleanup.close();
  }
}
