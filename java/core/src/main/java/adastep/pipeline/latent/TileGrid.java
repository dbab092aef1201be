package adastep.pipeline.latent;

import adastep.model.Shape;
import java.nio.FloatBuffer;
import java.util.function.BiConsumer;

/**
 * Applies a function of images in overlapping tiles, and blends its outputs linearly. All tiles
 * have one size, so one network serves them. Neighbors overlap by at least a quarter of it.
 */
final class TileGrid {
  private final Axis rows;
  private final Axis columns;
  private final int inputChannels;
  private final int inputFactor;
  private final int outputChannels;
  private final int outputFactor;
  private final FloatBuffer inputTile;
  private final FloatBuffer outputTile;

  /**
   * Creates a grid of {@code tileShape} over {@code latentShape}. The sides of {@code inputShape}
   * and {@code outputShape} are integer multiples of {@code latentShape}'s.
   */
  TileGrid(Shape latentShape, Shape tileShape, Shape inputShape, Shape outputShape) {
    inputChannels = inputShape.channels();
    inputFactor = inputShape.width() / latentShape.width();
    outputChannels = outputShape.channels();
    outputFactor = outputShape.width() / latentShape.width();
    rows = new Axis(latentShape.height(), tileShape.height(), outputFactor);
    columns = new Axis(latentShape.width(), tileShape.width(), outputFactor);
    int tileArea = tileShape.height() * tileShape.width();
    inputTile = FloatBuffer.allocate(inputChannels * tileArea * inputFactor * inputFactor);
    outputTile = FloatBuffer.allocate(outputChannels * tileArea * outputFactor * outputFactor);
  }

  /**
   * Maps one sample at index 0 of {@code input} to index 0 of {@code output}.
   *
   * @param function reads a tile from its first argument and fills its second
   */
  void applyFunction(
      FloatBuffer input, FloatBuffer output, BiConsumer<FloatBuffer, FloatBuffer> function) {
    for (int i = 0; i < output.limit(); i++) {
      output.put(i, 0);
    }
    for (int row = 0; row < rows.starts.length; row++) {
      for (int column = 0; column < columns.starts.length; column++) {
        copyTile(input, row, column);
        function.accept(inputTile.clear(), outputTile.clear());
        accumulateTile(output, row, column);
      }
    }
  }

  private void copyTile(FloatBuffer input, int row, int column) {
    int height = rows.size * inputFactor;
    int width = columns.size * inputFactor;
    int tileWidth = columns.tileSize * inputFactor;
    int left = columns.starts[column] * inputFactor;
    inputTile.clear();
    for (int channel = 0; channel < inputChannels; channel++) {
      int top = channel * height + rows.starts[row] * inputFactor;
      for (int y = 0; y < rows.tileSize * inputFactor; y++) {
        inputTile.put(input.slice((top + y) * width + left, tileWidth));
      }
    }
  }

  private void accumulateTile(FloatBuffer output, int row, int column) {
    int height = rows.size * outputFactor;
    int width = columns.size * outputFactor;
    int left = columns.starts[column] * outputFactor;
    outputTile.clear();
    for (int channel = 0; channel < outputChannels; channel++) {
      int y = channel * height + rows.starts[row] * outputFactor;
      for (float rowWeight : rows.weights[row]) {
        int index = y++ * width + left;
        for (float columnWeight : columns.weights[column]) {
          output.put(index, output.get(index) + rowWeight * columnWeight * outputTile.get());
          index++;
        }
      }
    }
  }

  /** The tiles along one side. Sizes and starts are in latent elements. */
  private static final class Axis {
    final int size;
    final int tileSize;
    final int[] starts;

    /** The weight of each output element of each tile. They sum to 1 at each position. */
    final float[][] weights;

    Axis(int size, int tileSize, int outputFactor) {
      this.size = size;
      this.tileSize = tileSize;
      int maxStride = Math.max(1, tileSize - Math.ceilDiv(tileSize, 4));
      int gapCount = Math.ceilDiv(size - tileSize, maxStride);
      starts = new int[gapCount + 1];
      for (int i = 1; i <= gapCount; i++) {
        starts[i] = (int) ((long) i * (size - tileSize) / gapCount);
      }
      // A weight is proportional to the distance from the nearest edge inside the image.
      int length = tileSize * outputFactor;
      weights = new float[starts.length][length];
      float[] sums = new float[size * outputFactor];
      for (int tile = 0; tile <= gapCount; tile++) {
        for (int i = 0; i < length; i++) {
          weights[tile][i] =
              Math.min(
                  tile == 0 ? length : i + 0.5f, tile == gapCount ? length : length - i - 0.5f);
          sums[starts[tile] * outputFactor + i] += weights[tile][i];
        }
      }
      for (int tile = 0; tile <= gapCount; tile++) {
        for (int i = 0; i < length; i++) {
          weights[tile][i] /= sums[starts[tile] * outputFactor + i];
        }
      }
    }
  }
}
