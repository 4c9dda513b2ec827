import io.helidon.webserver.WebServer;
import io.helidon.webserver.http.ServerRequest;
import io.helidon.webserver.http.ServerResponse;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.logging.LogManager;

/** A Helidon server on loopback with one bug: every 50th request for / sleeps inside a monitor. */
class Shop extends Load {
  private final AtomicLong requests = new AtomicLong();
  private WebServer server;

  private static void lookUpPrice(Object order, int millis) throws InterruptedException {
    synchronized (order) {
      Thread.sleep(millis);
    }
  }

  private void serveHome(ServerRequest request, ServerResponse response) throws Exception {
    if (requests.incrementAndGet() % 50 == 0) {
      lookUpPrice(request, 20);
    }
    response.send("hello");
  }

  private void serveQuick(ServerRequest request, ServerResponse response) {
    requests.incrementAndGet();
    response.send("hello");
  }

  /** Sleeps once in a group of its own, for several off-CPU scans, and answers with how long. */
  private void serveSlow(ServerRequest request, ServerResponse response) throws Exception {
    AtomicLong sleptNs = new AtomicLong();
    Runnable sleep =
        () -> {
          long start = System.nanoTime();
          try {
            lookUpPrice(request, 600);
          } catch (InterruptedException e) {
            throw new IllegalStateException(e);
          }
          sleptNs.set(System.nanoTime() - start);
        };
    Thread.ofVirtual().name("slow").start(sleep).join();
    response.send(sleptNs.toString());
  }

  @Override
  void prepare() {
    LogManager.getLogManager().reset();
    server =
        WebServer.builder()
            .host("127.0.0.1")
            .port(0)
            .routing(
                routes ->
                    routes
                        .get("/", this::serveHome)
                        .get("/quick", this::serveQuick)
                        .get("/slow", this::serveSlow))
            .build()
            .start();
  }

  @Override
  Map<String, Number> run() {
    return Map.of("port", server.port(), "requests", requests.get());
  }
}
