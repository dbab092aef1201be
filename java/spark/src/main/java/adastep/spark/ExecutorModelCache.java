package adastep.spark;

import adastep.api.Device;
import adastep.api.Model;
import adastep.backend.Precision;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Predicate;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;
import org.jspecify.annotations.Nullable;

/**
 * The models that an executor's tasks share. An idle model is evicted when another model is loaded
 * on its device.
 */
final class ExecutorModelCache {
  record Key(String sha256, TaskResources resources, @Nullable Precision precision) {}

  private static final class CacheEntry {
    final Device device;
    final Model model;
    int activeTaskCount;

    CacheEntry(Device device, Model model) {
      this.device = device;
      this.model = model;
    }
  }

  private static final Map<Key, CacheEntry> ENTRIES = new HashMap<>();

  private ExecutorModelCache() {}

  /**
   * Returns the model for {@code key}, calling {@code loader} on a miss. It stays open until {@code
   * task} ends.
   */
  static synchronized Model acquireModel(
      Key key, Function<Device, Model> loader, TaskContext task) {
    if (!ENTRIES.containsKey(key)) {
      closeIdleModels(
          otherKey -> otherKey.resources().deviceName().equals(key.resources().deviceName()));
    }
    CacheEntry entry = ENTRIES.computeIfAbsent(key, _ -> loadEntry(key.resources(), loader));
    entry.activeTaskCount++;
    task.addTaskCompletionListener((TaskCompletionListener) _ -> releaseEntry(entry));
    return entry.model;
  }

  static synchronized void closeIdleModels(Predicate<Key> keyFilter) {
    for (Map.Entry<Key, CacheEntry> mapping : List.copyOf(ENTRIES.entrySet())) {
      if (mapping.getValue().activeTaskCount == 0 && keyFilter.test(mapping.getKey())) {
        mapping.getValue().device.close();
        ENTRIES.remove(mapping.getKey());
      }
    }
  }

  private static CacheEntry loadEntry(TaskResources resources, Function<Device, Model> loader) {
    Device device = Device.open(resources.deviceName(), resources.threadCount());
    try {
      return new CacheEntry(device, loader.apply(device));
    } catch (Throwable e) {
      device.close();
      throw e;
    }
  }

  private static synchronized void releaseEntry(CacheEntry entry) {
    entry.activeTaskCount--;
  }
}
