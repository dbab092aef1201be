package adastep.checkpoint.hub;

import static java.nio.charset.StandardCharsets.US_ASCII;

import com.sun.net.httpserver.Headers;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;

/**
 * A loopback Hub with one model. Like the real Hub, it redirects weight requests to a storage
 * server.
 */
final class FakeHub implements AutoCloseable {
  static final String MODEL_ID = "owner/tiny";

  /** A fault injected into one weights request. */
  enum Fault {
    TRUNCATE,
    STALL,
    /** Sends the complete body with chunked encoding, but omits the terminating chunk. */
    UNTERMINATED,
    TOO_MANY_REQUESTS,
    /** Responds with 429, with a RateLimit header that resets in one second. */
    RATE_LIMIT,
    IGNORE_RANGE,
    CORRUPT
  }

  record Request(String method, String path, String range, String authorization) {}

  final Map<String, byte[]> files = new ConcurrentHashMap<>();
  final Queue<Fault> faults = new ConcurrentLinkedQueue<>();
  final List<Request> hubRequests = new CopyOnWriteArrayList<>();
  final List<Request> storageRequests = new CopyOnWriteArrayList<>();
  volatile String commitHash = "1".repeat(40);
  volatile String branch = "main";
  volatile String requiredToken;
  volatile boolean isUnavailable;
  volatile boolean isEgressLimitReached;

  /** Whether to emulate a mirror, which returns a 404 without headers for a missing file. */
  volatile boolean isMirror;

  private final HttpServer hubServer = startServer();
  private final HttpServer storageServer = startServer();

  FakeHub() throws IOException {
    hubServer.createContext("/", this::handleHubRequest);
    storageServer.createContext("/", this::serveWeights);
  }

  String getEndpoint() {
    return getUrl(hubServer);
  }

  String computeHash(String path, byte[] content) {
    try {
      boolean isGitObject = path.endsWith(".json");
      MessageDigest digest =
          MessageDigest.getInstance(isGitObject && commitHash.length() == 40 ? "SHA-1" : "SHA-256");
      digest.update((isGitObject ? "blob " + content.length + "\0" : "").getBytes(US_ASCII));
      return HexFormat.of().formatHex(digest.digest(content));
    } catch (NoSuchAlgorithmException e) {
      throw new AssertionError(e);
    }
  }

  @Override
  public void close() {
    hubServer.stop(0);
    storageServer.stop(0);
  }

  private void handleHubRequest(HttpExchange exchange) throws IOException {
    Request request = recordRequest(exchange, hubRequests);
    Headers headers = exchange.getResponseHeaders();
    String[] pathSegments = request.path.substring(1).split("/", 5);
    String modelId = pathSegments[0] + "/" + pathSegments[1];
    if (isUnavailable) {
      headers.set("Retry-After", "0");
      sendStatus(exchange, 503);
    } else if (isEgressLimitReached) {
      sendError(exchange, 402, "EgressLimitReached");
    } else if (modelId.equals("owner/renamed")) {
      headers.set("Location", request.path.replace("renamed", "tiny"));
      sendStatus(exchange, 307);
    } else if (!modelId.equals(MODEL_ID)) {
      sendError(exchange, 401, "RepoNotFound");
    } else if (requiredToken != null
        && !("Bearer " + requiredToken).equals(request.authorization)) {
      sendError(exchange, request.authorization == null ? 401 : 403, "GatedRepo");
    } else if (!pathSegments[3].equals(commitHash)
        && !pathSegments[3].equals(branch.replace("/", "%2F"))) {
      sendError(exchange, 404, "RevisionNotFound");
    } else if (isMirror && !files.containsKey(pathSegments[4])) {
      sendStatus(exchange, 404);
    } else {
      headers.set("X-Repo-Commit", commitHash);
      serveFile(exchange, pathSegments[4]);
    }
  }

  private void serveFile(HttpExchange exchange, String path) throws IOException {
    Headers headers = exchange.getResponseHeaders();
    byte[] content = files.get(path);
    if (content == null) {
      sendError(exchange, 404, "EntryNotFound");
    } else if (!path.endsWith(".json")) {
      headers.set("X-Linked-Etag", '"' + computeHash(path, content) + '"');
      headers.set("X-Linked-Size", Integer.toString(content.length));
      headers.set("Location", getUrl(storageServer) + "/" + path + "?signature=secret");
      sendStatus(exchange, 302);
    } else if (exchange.getRequestMethod().equals("HEAD")) {
      headers.set("ETag", "W/\"" + computeHash(path, content) + '"');
      headers.set("Content-Length", Integer.toString(content.length));
      sendStatus(exchange, 200);
    } else {
      exchange.sendResponseHeaders(200, content.length);
      exchange.getResponseBody().write(content);
      exchange.close();
    }
  }

  private void serveWeights(HttpExchange exchange) throws IOException {
    Request request = recordRequest(exchange, storageRequests);
    Fault fault = faults.poll();
    if (fault == Fault.TOO_MANY_REQUESTS) {
      exchange.getResponseHeaders().set("Retry-After", "0");
      sendStatus(exchange, 429);
      return;
    }
    if (fault == Fault.RATE_LIMIT) {
      exchange.getResponseHeaders().set("RateLimit", "\"resolvers\";r=0;t=1");
      sendStatus(exchange, 429);
      return;
    }
    byte[] content = files.get(request.path.substring(1)).clone();
    content[content.length - 1] ^= (byte) (fault == Fault.CORRUPT ? 1 : 0);
    boolean isRangeResponse = request.range != null && fault != Fault.IGNORE_RANGE;
    int offset = isRangeResponse ? Integer.parseInt(request.range.replaceAll("\\D", "")) : 0;
    if (isRangeResponse) {
      String contentRange = "bytes %d-%d/%d".formatted(offset, content.length - 1, content.length);
      exchange.getResponseHeaders().set("Content-Range", contentRange);
    }
    int length = content.length - offset;
    exchange.sendResponseHeaders(
        isRangeResponse ? 206 : 200, fault == Fault.UNTERMINATED ? 0 : length);
    boolean isBodyTruncated = fault == Fault.TRUNCATE || fault == Fault.STALL;
    exchange.getResponseBody().write(content, offset, isBodyTruncated ? length / 2 : length);
    exchange.getResponseBody().flush();
    if (fault != Fault.STALL && fault != Fault.UNTERMINATED) {
      exchange.getResponseBody().close();
    }
  }

  private static Request recordRequest(HttpExchange exchange, List<Request> requests) {
    Headers headers = exchange.getRequestHeaders();
    Request request =
        new Request(
            exchange.getRequestMethod(),
            exchange.getRequestURI().getRawPath(),
            headers.getFirst("Range"),
            headers.getFirst("Authorization"));
    requests.add(request);
    return request;
  }

  private static void sendError(HttpExchange exchange, int statusCode, String errorCode)
      throws IOException {
    exchange.getResponseHeaders().set("X-Error-Code", errorCode);
    sendStatus(exchange, statusCode);
  }

  private static void sendStatus(HttpExchange exchange, int statusCode) throws IOException {
    // The JDK's server closes the connection after a HEAD request without sending this header.
    exchange.getResponseHeaders().set("Connection", "close");
    exchange.sendResponseHeaders(statusCode, -1);
    exchange.close();
  }

  private static HttpServer startServer() throws IOException {
    InetAddress loopback = InetAddress.getByAddress(new byte[] {127, 0, 0, 1});
    HttpServer server = HttpServer.create(new InetSocketAddress(loopback, 0), 0);
    server.start();
    return server;
  }

  private static String getUrl(HttpServer server) {
    return "http://127.0.0.1:" + server.getAddress().getPort();
  }
}
