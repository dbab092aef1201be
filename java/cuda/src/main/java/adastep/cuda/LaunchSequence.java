package adastep.cuda;

import adastep.graph.Node;
import adastep.graph.fusion.Branch;
import adastep.graph.fusion.FusedOp;
import java.util.ArrayList;
import java.util.List;

/** A program's operations with their engines chosen, ready to be captured. */
final class LaunchSequence {
  private record Launch(CudaStream stream, FusedOp profiledOp, Runnable work) {}

  private final CudaStream mainStream;
  private final CudaStream branchStream;
  private final List<FusedOp> ops;
  private final List<Branch> branches;
  private final List<Launch> launches = new ArrayList<>();

  /** Runs each step once, so that the next step's engines are timed on computed inputs. */
  LaunchSequence(
      CudaBackend backend, ProgramMemory memory, ProgramContext context, ResourceStack cleanup) {
    ops = memory.layout().graph().getOps();
    branches = memory.branches();
    mainStream = context.stream();
    branchStream = branches.isEmpty() ? mainStream : backend.getStream().openSibling(cleanup);
    mainStream.activateDevice();
    LaunchFactory mainFactory = context.createLaunchFactory(memory, cleanup);
    LaunchFactory branchFactory =
        branches.isEmpty()
            ? mainFactory
            : new LaunchFactory(
                branchStream,
                memory,
                memory.getScratchAddress(true),
                context.weights(),
                backend.createEngineChooser(branchStream, cleanup),
                cleanup);
    for (Node step : memory.steps()) {
      FusedOp op =
          switch (step) {
            case FusedBlock fusedBlock -> fusedBlock.block().getMainOperation();
            case DeferredGate.Product product -> product.layer();
            case DeferredGate.Norm gatedNorm -> gatedNorm.norm();
            default -> (FusedOp) step;
          };
      Launch launch =
          memory.isOnBranch(launches.size())
              ? new Launch(branchStream, op, branchFactory.createLaunch(step))
              : new Launch(mainStream, op, mainFactory.createLaunch(step));
      launch.work.run();
      launch.stream.synchronizeStream();
      launches.add(launch);
    }
  }

  /** Returns the stream to capture. It joins every branch that {@link #launchAllSteps} forks. */
  CudaStream getStream() {
    return mainStream;
  }

  void launchAllSteps() {
    int nextIndex = 0;
    for (Branch branch : branches) {
      launchRange(nextIndex, branch.forkIndex());
      branchStream.waitForStream(mainStream);
      launchRange(branch.forkIndex(), branch.endIndex());
      mainStream.waitForStream(branchStream);
      nextIndex = branch.endIndex();
    }
    launchRange(nextIndex, launches.size());
  }

  /**
   * Returns the duration in seconds of each graph operation, or 0 if it is a view or is fused into
   * another. Each is repeated in isolation on its actual input, so a small input stays in the
   * cache.
   */
  double[] timeOperations() {
    double[] seconds = new double[ops.size()];
    for (Launch launch : launches) {
      if (!TensorLayout.isView(launch.profiledOp)) {
        seconds[ops.indexOf(launch.profiledOp)] =
            EventTimer.measureGraphSeconds(launch.stream, launch.work);
      }
    }
    return seconds;
  }

  private void launchRange(int startIndex, int endIndex) {
    launches.subList(startIndex, endIndex).forEach(launch -> launch.work.run());
  }
}
