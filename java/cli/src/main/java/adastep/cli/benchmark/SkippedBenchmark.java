package adastep.cli.benchmark;

import com.google.gson.annotations.SerializedName;

/** A benchmark that was not run, and the reason. */
public record SkippedBenchmark(@SerializedName("what") String name, String reason) {}
