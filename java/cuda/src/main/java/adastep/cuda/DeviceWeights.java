package adastep.cuda;

import adastep.cuda.jni.CudaLibrary;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_layer;
import adastep.cuda.jni.CudaLibrary.adastep_cuda_tensor;
import adastep.graph.Tensor;
import adastep.graph.Weights;
import adastep.graph.fusion.FusedGraph;
import adastep.graph.fusion.FusedOp;
import java.nio.FloatBuffer;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * The weights of a graph in device memory. Each tensor is uploaded in checkpoint order, in chunks
 * if it is large, then packed by a kernel.
 */
final class DeviceWeights {
  /**
   * The addresses of an operation's two parameters. {@code biasAddress} is 0 if the following group
   * norm adds the bias.
   */
  record Addresses(long weightsAddress, long biasAddress) {}

  /** Limits the heap and staging memory of a tensor that supports range reads. */
  private static final int CHUNK_FLOAT_COUNT = 1 << 20;

  private final CudaStream stream;
  private final ResourceStack cleanup;
  private final Map<Tensor, Addresses> addressesByOutput = new HashMap<>();

  DeviceWeights(FusedGraph graph, CudaStream stream, ResourceStack cleanup) {

    this.stream = stream;
    this.cleanup = cleanup;
    List<FusedOp> ops = graph.getOps();
    Map<Tensor, FusedOp.Convolution> deferredBiases = findDeferredBiases(graph);
    try (ResourceStack stagingCleanup = new ResourceStack()) {
      long stagingAddress =
          stream
              .getAllocator()
              .allocateDeviceMemory(getStagingFloatCount(ops) * Float.BYTES, stagingCleanup);
      for (FusedOp op : ops) {
        FusedOp.Convolution convolution = TensorLayout.findConvolution(op);
        if (convolution != null) {
          long biasAddress =
              deferredBiases.containsKey(op.output()) ? 0 : packBias(convolution, stagingAddress);
          addressesByOutput.put(
              op.output(), new Addresses(packFilter(convolution, stagingAddress), biasAddress));
        } else if (op instanceof FusedOp.GroupNorm norm) {
          addressesByOutput.put(op.output(), new Addresses(uploadNorm(norm, deferredBiases), 0));
        } else if (!op.getParameters().isEmpty()) {
          addressesByOutput.put(
              op.output(),
              new Addresses(
                  uploadValues(op.getParameters().getFirst()),
                  uploadValues(op.getParameters().getLast())));
        }
      }
      stream.synchronizeStream();
    }
  }

  Addresses getAddresses(FusedOp op) {
    return Objects.requireNonNull(addressesByOutput.get(op.output()));
  }

  adastep_cuda_layer describeLayer(FusedOp.Convolution op) {
    return new adastep_cuda_layer(Pointers.allocateStructs(adastep_cuda_layer.class, 1))
        .filter(describeFilter(op, getAddresses(op).weightsAddress()))
        .bias(getAddresses(op).biasAddress());
  }

  private static adastep_cuda_tensor describeFilter(FusedOp.Convolution op, long address) {
    ConvolutionShape shape = ConvolutionShape.of(op, 1);
    return TensorLayout.describeTensor(
        address,
        shape.outputChannels(),
        new Tensor(
            op.input().getDataType(),
            shape.filterHeight(),
            shape.filterWidth(),
            op.input().getChannelCount()));
  }

  /**
   * Returns the convolutions of {@code graph} that only group norms read, keyed by output tensor.
   * Those norms add the bias without an extra launch.
   */
  private static Map<Tensor, FusedOp.Convolution> findDeferredBiases(FusedGraph graph) {
    Map<Tensor, FusedOp.Convolution> deferredBiases = new HashMap<>();
    for (FusedOp op : graph.getOps()) {
      int sourceCount = op instanceof FusedOp.GroupNorm norm ? norm.sources().size() : 0;
      op.inputs().stream().skip(sourceCount).forEach(deferredBiases::remove);
      if (op instanceof FusedOp.Convolution convolution
          && convolution.residual() == null
          && !convolution.relu()) {
        deferredBiases.put(op.output(), convolution);
      }
    }
    graph.getExportedTensors().forEach(deferredBiases::remove);
    return deferredBiases;
  }

  private static long getStagingFloatCount(List<FusedOp> ops) {
    long floatCount = 0;
    for (FusedOp op : ops) {
      FusedOp.Convolution convolution = TensorLayout.findConvolution(op);
      if (convolution != null) {
        int chunkFloatCount = getChunkRowCount(convolution) * getRowLength(convolution);
        floatCount = Math.max(floatCount, Math.max(chunkFloatCount, convolution.bias().getSize()));
      }
    }
    return floatCount;
  }

  private static int getRowLength(FusedOp.Convolution op) {
    return op.weights().getSize() / op.output().getChannelCount();
  }

  /** Returns the output channels per chunk. The four filters of a folded upsample are not split. */
  private static int getChunkRowCount(FusedOp.Convolution op) {
    int rowCount = op.output().getChannelCount();
    return op.upsample() || !op.weights().supportsRangeReads()
        ? rowCount
        : Math.min(
            rowCount, TensorLayout.padChannels(Math.ceilDiv(CHUNK_FLOAT_COUNT, getRowLength(op))));
  }

  private long packFilter(FusedOp.Convolution op, long stagingAddress) {
    ConvolutionShape shape = ConvolutionShape.of(op, 1);
    long address = stream.getAllocator().allocateDeviceMemory(shape.getFilterBytes(), cleanup);
    long rowBytes = shape.getFilterBytes() / shape.outputChannels();
    int rowCount = op.output().getChannelCount();
    int rowLength = getRowLength(op);
    for (int firstRow = 0; firstRow < rowCount; firstRow += getChunkRowCount(op)) {
      int chunkRowCount = Math.min(getChunkRowCount(op), rowCount - firstRow);
      uploadRange(op.weights(), firstRow * rowLength, chunkRowCount * rowLength, stagingAddress);
      adastep_cuda_tensor filter = describeFilter(op, address + firstRow * rowBytes);
      if (chunkRowCount < rowCount) {
        filter.images(TensorLayout.padChannels(chunkRowCount));
      }
      CudaStream.checkStatus(
          CudaLibrary.adastep_cuda_pack_filter(
              stream.getQueueHandle(),
              stagingAddress,
              chunkRowCount,
              op.window().rows(),
              op.window().columns(),
              op.upsample() ? 1 : 0,
              filter));
    }
    return address;
  }

  /** Packs the bias of {@code op} in the layout of a 1x1 image, and returns its address. */
  private long packBias(FusedOp.Convolution op, long stagingAddress) {
    Tensor pixel = new Tensor(op.output().getDataType(), op.output().getChannelCount());
    long address =
        stream.getAllocator().allocateDeviceMemory(TensorLayout.countBytes(pixel), cleanup);
    stream.uploadFloats(FloatBuffer.wrap(op.bias().readValues()), stagingAddress);
    adastep_cuda_tensor bias = TensorLayout.describeTensor(address, 1, pixel);
    CudaStream.checkStatus(
        CudaLibrary.adastep_cuda_import_images(
            stream.getQueueHandle(), stagingAddress, 1, 0, 0, 1, 0, bias));
    return address;
  }

  private long uploadNorm(FusedOp.GroupNorm op, Map<Tensor, FusedOp.Convolution> deferredBiases) {
    FloatBuffer values = FloatBuffer.allocate(3 * op.output().getChannelCount());
    values.put(op.gamma().readValues()).put(op.beta().readValues());
    for (Tensor input : op.sources()) {
      FusedOp.Convolution source = deferredBiases.get(input);
      values.put(source == null ? new float[input.getChannelCount()] : source.bias().readValues());
    }
    return uploadValues(Weights.of(values.array()));
  }

  private long uploadValues(Weights values) {
    if (values.getSize() == 0) {
      return 0;
    }
    long address =
        stream.getAllocator().allocateDeviceMemory((long) values.getSize() * Float.BYTES, cleanup);
    uploadRange(values, 0, values.getSize(), address);
    return address;
  }

  /**
   * Uploads {@code floatCount} of {@code values}, which must be all unless they support range
   * reads.
   */
  private void uploadRange(Weights values, int startIndex, int floatCount, long address) {
    if (!values.supportsRangeReads()) {
      stream.uploadFloats(FloatBuffer.wrap(values.readValues()), address);
      return;
    }
    float[] chunk = new float[Math.min(floatCount, CHUNK_FLOAT_COUNT)];
    for (long offset = 0; offset < floatCount; offset += chunk.length) {
      int chunkFloatCount = (int) Math.min(chunk.length, floatCount - offset);
      values.readRange(startIndex + (int) offset, chunkFloatCount, chunk, 0);
      stream.uploadFloats(
          FloatBuffer.wrap(chunk, 0, chunkFloatCount), address + offset * Float.BYTES);
    }
  }
}
