package adastep.spark;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.Random;
import org.junit.jupiter.api.Test;

class ShardLayoutTest {
  @Test
  void coversRangeWithBatchAlignedShards() {
    Random random = new Random(0);
    for (int iteration = 0; iteration < 2000; iteration++) {
      long firstIndex = random.nextLong(1L << 50);
      long imageCount = 1 + random.nextLong(1L << random.nextInt(58));
      int batchSize = 1 + random.nextInt(600);
      ShardLayout shardLayout =
          ShardLayout.createDefault(firstIndex, imageCount, batchSize, 1 + random.nextInt(1000));
      int lastShard = shardLayout.countShards() - 1;
      int randomShard = random.nextInt(shardLayout.countShards());

      assertThat(shardLayout.countShards()).isBetween(1, ShardLayout.MAX_SHARD_COUNT);
      assertThat(shardLayout.getStartIndex(0)).isEqualTo(firstIndex);
      assertThat(shardLayout.getStartIndex(lastShard)).isLessThan(firstIndex + imageCount);
      assertThat(shardLayout.getEndIndex(randomShard))
          .isEqualTo(
              randomShard == lastShard
                  ? firstIndex + imageCount
                  : shardLayout.getStartIndex(randomShard + 1));
      assertThat((shardLayout.getStartIndex(randomShard) - firstIndex) % batchSize).isZero();
    }
  }

  @Test
  void acceptsShardSizeLargerThanImageCount() {
    ShardLayout shardLayout = new ShardLayout(5, 3, Long.MAX_VALUE);
    assertThat(shardLayout.countShards()).isOne();
    assertThat(shardLayout.getEndIndex(0)).isEqualTo(8);
  }
}
