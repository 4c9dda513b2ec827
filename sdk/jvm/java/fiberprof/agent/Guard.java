package fiberprof.agent;

import static org.objectweb.asm.Opcodes.ACC_PUBLIC;
import static org.objectweb.asm.Opcodes.ACC_STATIC;
import static org.objectweb.asm.Opcodes.ACC_VOLATILE;

import java.lang.reflect.Method;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Label;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;

/**
 * A generated class that stands between the application and a scheduler's handlers. For each it has
 *
 * <pre>
 * if (gate != 0) try { handler(...); } catch (Throwable t) {
 *   fault = t; faults++;
 *   try { Probes.ready(0); } catch (Throwable noStackLeft) {}
 * }
 * </pre>
 *
 * <p>fiberprof counts an event with no fiber as lost.
 *
 * <p>None is inlined. The JIT leaves out a branch that has not been taken, and discards the method
 * when it is, so each turn of a gate would cost the application its hottest compiled code.
 */
final class Guard {
  private static final String SELF = Type.getInternalName(Guard.class);
  private static final String GATE = "isOn";
  private static final String ENDING_GATE = "isEnding";

  /** Two at the same moment may count as one: the guard has no stack to spare for a call. */
  static volatile long faults;

  static volatile Throwable fault;

  final String name;
  final Map<String, String> descriptors = new HashMap<>();
  private final Class<?> generated;

  Guard(Class<?> handlers, List<Hook> hooks) {
    name = Type.getInternalName(handlers) + "Guard";
    ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);
    writer.visit(Opcodes.V17, ACC_PUBLIC, name, null, "java/lang/Object", null);
    writer.visitField(ACC_STATIC | ACC_VOLATILE, GATE, "Z", null, null);
    writer.visitField(ACC_STATIC | ACC_VOLATILE, ENDING_GATE, "Z", null, null);
    for (Method handler : handlers.getDeclaredMethods()) {
      for (Hook hook : hooks) {
        if (hook.handler().equals(handler.getName()) && !descriptors.containsKey(hook.handler())) {
          descriptors.put(hook.handler(), Type.getMethodDescriptor(handler));
          write(writer, handler, hook.endsSlice() ? ENDING_GATE : GATE);
        }
      }
    }
    generated = Vm.define(writer.toByteArray());
  }

  private void write(ClassWriter writer, Method handler, String gate) {
    String descriptor = Type.getMethodDescriptor(handler);
    String handlers = Type.getInternalName(handler.getDeclaringClass());
    MethodVisitor code =
        writer.visitMethod(ACC_PUBLIC | ACC_STATIC, handler.getName(), descriptor, null, null);
    code.visitAnnotation("Ljdk/internal/vm/annotation/DontInline;", true).visitEnd();
    Label start = new Label();
    Label end = new Label();
    Label caught = new Label();
    Label telling = new Label();
    Label told = new Label();
    Label untold = new Label();
    Object[] thrown = {"java/lang/Throwable"};

    code.visitTryCatchBlock(start, end, caught, null);
    code.visitTryCatchBlock(telling, told, untold, null);
    code.visitFieldInsn(Opcodes.GETSTATIC, name, gate, "Z");
    code.visitJumpInsn(Opcodes.IFEQ, end);
    code.visitLabel(start);
    int slot = 0;
    for (Type parameter : Type.getArgumentTypes(descriptor)) {
      code.visitVarInsn(parameter.getOpcode(Opcodes.ILOAD), slot);
      slot += parameter.getSize();
    }
    code.visitMethodInsn(Opcodes.INVOKESTATIC, handlers, handler.getName(), descriptor, false);
    code.visitLabel(end);
    code.visitFrame(Opcodes.F_SAME, 0, null, 0, null);
    code.visitInsn(Opcodes.RETURN);

    code.visitLabel(caught);
    code.visitFrame(Opcodes.F_SAME1, 0, null, 1, thrown);
    code.visitFieldInsn(Opcodes.PUTSTATIC, SELF, "fault", "Ljava/lang/Throwable;");
    code.visitFieldInsn(Opcodes.GETSTATIC, SELF, "faults", "J");
    code.visitInsn(Opcodes.LCONST_1);
    code.visitInsn(Opcodes.LADD);
    code.visitFieldInsn(Opcodes.PUTSTATIC, SELF, "faults", "J");
    code.visitLabel(telling);
    code.visitInsn(Opcodes.LCONST_0);
    String probes = Type.getInternalName(Probes.class);
    code.visitMethodInsn(Opcodes.INVOKESTATIC, probes, "ready", "(J)V", false);
    code.visitLabel(told);
    code.visitInsn(Opcodes.RETURN);

    code.visitLabel(untold);
    code.visitFrame(Opcodes.F_SAME1, 0, null, 1, thrown);
    code.visitInsn(Opcodes.RETURN);
    code.visitMaxs(0, 0);
  }

  /** An application's class loader may hide the boot loader's classes, as OSGi's do. */
  boolean isVisibleFrom(Class<?> owner) {
    try {
      return Class.forName(generated.getName(), true, owner.getClassLoader()) == generated;
    } catch (ClassNotFoundException hidden) {
      return false;
    }
  }

  void set(boolean isOn, boolean isEnding) {
    Members.setStatic(generated, ENDING_GATE, isEnding);
    Members.setStatic(generated, GATE, isOn);
  }

  static String lastFault() {
    return fault == null ? null : fault.getClass().getName();
  }
}
