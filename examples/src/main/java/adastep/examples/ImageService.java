package adastep.examples;

import adastep.api.Device;
import adastep.api.Model;
import adastep.data.Pictures;
import adastep.schedule.Spacing;
import adastep.solver.Sampler;
import adastep.solver.Schedule;
import adastep.solver.Solver;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Serves image 7 at {@code http://localhost:PORT/7.png}. Arguments: model, port. */
public final class ImageService implements AutoCloseable {
  private static final Pattern IMAGE_PATH = Pattern.compile("/(\\d{1,18})\\.png");
  private static final long SEED = 42;

  // Each request runs on one thread, which avoids synchronisation overhead under load.
  private final Device device = Device.open("auto", 1);
  private final ExecutorService workerPool =
      Executors.newFixedThreadPool(Runtime.getRuntime().availableProcessors());
  private final Model model;
  private final HttpServer server;

  // The workers share the model's weights. Their samplers close with the device.
  @SuppressWarnings("ThreadLocalUsage")
  private final ThreadLocal<Sampler> samplers = ThreadLocal.withInitial(this::createSampler);

  public ImageService(String modelName, int port) throws IOException {
    model = device.load(modelName);
    server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), 0);
    server.createContext("/", this::handleRequest);
    server.setExecutor(workerPool);
    server.start();
  }

  public static void main(String[] args) throws IOException {
    System.out.println(
        "Listening on port " + new ImageService(args[0], Integer.parseInt(args[1])).getPort());
  }

  public int getPort() {
    return server.getAddress().getPort();
  }

  @Override
  public void close() {
    server.stop(0);
    workerPool.shutdown();
    device.close();
  }

  private Sampler createSampler() {
    Sampler sampler = model.sampler(Schedule.of(model, Solver.IPNDM, Spacing.TRAILING, 10), 1);
    sampler.setTimeout(Duration.ofSeconds(30));
    return sampler;
  }

  private void handleRequest(HttpExchange exchange) throws IOException {
    try (exchange) {
      Matcher pathMatcher = IMAGE_PATH.matcher(exchange.getRequestURI().getPath());
      if (!pathMatcher.matches()) {
        exchange.sendResponseHeaders(404, -1);
        return;
      }
      try {
        byte[] png = Pictures.png(samplers.get().image(SEED, Long.parseLong(pathMatcher.group(1))));
        exchange.getResponseHeaders().set("Content-Type", "image/png");
        exchange.sendResponseHeaders(200, png.length);
        exchange.getResponseBody().write(png);
      } catch (CancellationException _) {
        exchange.sendResponseHeaders(503, -1);
      }
    }
  }
}
