package fiberprof.agent;

import static fiberprof.agent.Members.load;
import static fiberprof.agent.Members.slot;

import fiberprof.agent.Members.Slot;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;

/**
 * Names a cats-effect fiber after its first frame in the user's code: the oldest in its trace, or
 * for one that has not run, the first in the IO that it is about to run.
 */
final class CatsNames {
  private static final int STEPS_MAX = 64;

  /** As in Tracing.stackTraceClassNameFilter. */
  private static final Pattern INTERNAL = Pattern.compile("(cats|scala|java|jdk|sun|sbt)\\.");

  /**
   * The library keeps one stack for each class of function: that of its first use. For a function
   * of its own, such as the one in {@code >>}, that is some other fiber's. These methods pass on
   * the user's function as it is, so a stack with no others is where that function was written.
   */
  private static final Pattern PASSES_ON =
      Pattern.compile(
          "cats\\.effect\\.tracing\\..*|java\\.lang\\.ClassValue.*|cats\\.effect\\.IO\\$?:apply"
              + "|cats\\.(effect\\.(IO|kernel\\.(Sync|Async|MonadCancel))|Functor|FlatMap|syntax\\.)"
              + "[\\w$]*:(flatMap|map|delay|defer|suspend|blocking|interruptible(Many)?|cont"
              + "|async_?|asyncCheckAttempt|uncancelable|handleErrorWith)(\\$|\\$extension)?");

  private static final Pattern LIFTED =
      Pattern.compile("^\\$anonfun\\$|(\\$\\$anonfun)?(\\$\\d+|\\$adapted|\\$\\$anonfun)+$");

  /** For a function of the user's, its name; for an object of the library's, what it may wrap. */
  private record Kind(long name, Slot[] parts) {}

  private final Names names = new Names();
  private final WeakTable<Long> eventNames = new WeakTable<>();
  private final Class<?> event;
  private final Class<?> io;
  private final Class<?>[] functions;
  private final Slot resumeIo;
  private final Slot ring;
  private final Slot ringBuffer;
  private final Slot ringIndex;
  private final boolean isTracingFull =
      "full".equalsIgnoreCase(System.getProperty("cats.effect.tracing.mode"));

  private final ClassValue<Kind> kinds =
      new ClassValue<>() {
        @Override
        protected Kind computeValue(Class<?> type) {
          return kindOf(type);
        }
      };

  CatsNames(Class<?> fiber) {
    ClassLoader loader = fiber.getClassLoader();
    event = load("cats.effect.tracing.TracingEvent", loader);
    io = load("cats.effect.IO", loader);
    functions = new Class<?>[] {load("scala.Function0", loader), load("scala.Function1", loader)};
    resumeIo = slot(fiber, "resumeIO");
    ring = slot(fiber, "tracingEvents");
    Class<?> buffer = load("cats.effect.tracing.RingBuffer", loader);
    ringBuffer = slot(buffer, "buffer");
    ringIndex = slot(buffer, "index");
  }

  void purge() {
    eventNames.purge();
  }

  /** 0 if it shows no code of the user's. */
  long of(Object fiber) {
    for (Throwable traced : trace(fiber)) {
      long name = nameOf(traced);
      if (name != 0) {
        return name;
      }
    }
    return search(resumeIo.get(fiber), new int[] {STEPS_MAX});
  }

  /** The oldest first. */
  List<Throwable> trace(Object fiber) {
    Object events = ring.get(fiber);
    int end = (int) ringIndex.number(events);
    if (end == 0 || !(ringBuffer.get(events) instanceof Object[] buffer)) {
      return List.of();
    }
    List<Throwable> trace = new ArrayList<>();
    for (int i = 0; i < buffer.length; i++) {
      if (buffer[(end + i) & (buffer.length - 1)] instanceof Throwable traced) {
        trace.add(traced);
      }
    }
    return trace;
  }

  private static boolean isInternal(String className) {
    return INTERNAL.matcher(className).lookingAt();
  }

  /** The library's method and the user's call of it; null if the event may be another fiber's. */
  StackTraceElement[] callOf(Throwable traced) {
    StackTraceElement[] frames = traced.getStackTrace();
    for (int i = 1; i < frames.length; i++) {
      String owner = frames[i].getClassName();
      if (!isInternal(owner)) {
        return new StackTraceElement[] {frames[i - 1], frames[i]};
      } else if (isTracingFull
          ? owner.equals("cats.effect.IOFiber")
          : !PASSES_ON.matcher(owner + ":" + frames[i].getMethodName()).matches()) {
        break;
      }
    }
    return null;
  }

  /** {@code Shop.checkout} for any closure within that method. */
  static String functionName(String className, String method) {
    String owner = className.replaceFirst("\\$\\$anon(fun)?\\$.*|\\$$", "");
    return owner + "." + LIFTED.matcher(method).replaceAll("");
  }

  private long name(String className, String method, String file, int line) {
    String location = file == null ? "" : line > 0 ? file + ":" + line : file;
    String text = functionName(className, method) + (file == null ? "" : " (" + location + ")");
    return names.of(text, location);
  }

  private long nameOf(Throwable traced) {
    Long known = eventNames.get(traced);
    if (known != null) {
      return known;
    }
    StackTraceElement[] call = callOf(traced);
    StackTraceElement at = call == null ? null : call[1];
    return eventNames.add(
        traced,
        at == null
            ? 0
            : name(at.getClassName(), at.getMethodName(), at.getFileName(), at.getLineNumber()));
  }

  private long search(Object part, int[] steps) {
    if (part == null || steps[0]-- <= 0) {
      return 0;
    } else if (event.isInstance(part) && part instanceof Throwable traced) {
      return nameOf(traced);
    }
    Kind kind = kinds.get(part.getClass());
    long name = kind.name;
    for (int i = 0; i < kind.parts.length && name == 0; i++) {
      name = search(kind.parts[i].get(part), steps);
    }
    return name;
  }

  private Kind kindOf(Class<?> type) {
    boolean isFunction = functions[0].isAssignableFrom(type) || functions[1].isAssignableFrom(type);
    if (!isInternal(type.getName())) {
      return new Kind(isFunction ? nameOfFunction(type) : 0, new Slot[0]);
    }
    // Neither a value, a child nor a finalizer is something that this fiber is about to run.
    boolean isStep = io.isAssignableFrom(type) && !type.getName().matches(".*\\$(Pure|Start)");
    boolean isWrapper =
        (isFunction && type.isHidden())
            || type.getName().startsWith("cats.effect.kernel.Resource$");
    List<Slot> parts = new ArrayList<>();
    for (Field field : isStep || isWrapper ? type.getDeclaredFields() : new Field[0]) {
      if (Members.isInstanceObject(field) && !field.getName().equals("fin")) {
        parts.add(field.getType() == event ? 0 : parts.size(), new Slot(field));
      }
    }
    return new Kind(0, parts.toArray(new Slot[0]));
  }

  /** For a function that has no event: one that the library calls itself, or with tracing off. */
  private long nameOfFunction(Class<?> type) {
    if (!type.isHidden()) {
      int line = Math.max(Vm.firstLine(type, "applyOrElse"), Vm.firstLine(type, "apply"));
      return name(type.getName(), "apply", Vm.sourceFile(type), line);
    }
    // A lambda's class calls one method of the class that it was written in.
    String host = type.getName().replaceFirst("\\$\\$Lambda.*", "");
    for (String[] member : Members.callsOf(type)) {
      if (member[0].replace('/', '.').equals(host)) {
        Class<?> owner = load(host, type.getClassLoader());
        return name(host, member[1], Vm.sourceFile(owner), Vm.firstLine(owner, member[1]));
      }
    }
    return 0;
  }
}
