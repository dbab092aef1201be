package adastep.cuda;

/** The stream, weights and engine chooser from which a program's launches are created. */
record ProgramContext(
    CudaStream stream,
    TensorLayout layout,
    int batchSize,
    DeviceWeights weights,
    EngineChooser chooser) {
  LaunchFactory createLaunchFactory(ProgramMemory memory, ResourceStack cleanup) {
    return new LaunchFactory(
        stream, memory, memory.getScratchAddress(false), weights, chooser, cleanup);
  }
}
