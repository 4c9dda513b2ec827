package fiberprof.agent;

import fiberprof.agent.Hook.Place;
import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.regex.Pattern;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassVisitor;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Label;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;

/** Puts a table's calls into its classes. They stay there, and the guard switches them. */
final class Weaver {
  private static final int MAJOR_VERSION_AT = 6;
  private static final List<Weaver> INSTALLED = new CopyOnWriteArrayList<>();

  private final List<Hook> hooks;
  private final Guard guard;
  private final Set<Hook> placed =
      Collections.synchronizedSet(Collections.newSetFromMap(new IdentityHashMap<>()));
  private volatile Thread installer;
  private String failure;

  Weaver(List<Hook> hooks, Guard guard) {
    this.hooks = hooks;
    this.guard = guard;
  }

  void install() throws Refusal {
    Class<?>[] owners = hooks.stream().map(Hook::owner).distinct().toArray(Class<?>[]::new);
    for (Class<?> owner : owners) {
      if (!guard.isVisibleFrom(owner)) {
        throw new Refusal("the class loader of " + owner.getName() + " hides its classes");
      }
    }
    installer = Thread.currentThread();
    INSTALLED.add(this);
    int error = Vm.retransform(owners);
    installer = null;
    if (failure == null && error != 0) {
      failure = "the JVM would not retransform the scheduler (JVMTI error " + error + ")";
    }
    if (failure == null) {
      failure = findLack(hooks);
    }
    if (failure != null) {
      INSTALLED.remove(this);
      throw new Refusal(failure);
    }
  }

  boolean hasPlaced(String handler) {
    return hooks.stream().anyMatch(hook -> hook.handler().equals(handler) && placed.contains(hook));
  }

  /** Null if each that is required has been placed. */
  private String findLack(List<Hook> wanted) {
    for (Hook hook : wanted) {
      if (hook.isRequired() && !placed.contains(hook)) {
        return lackOf(hook);
      }
    }
    return null;
  }

  private static String lackOf(Hook hook) {
    String place =
        hook.callee() != null
            ? ", before a call of " + hook.callee()
            : "." + hook.method().split("\\\\")[0];
    return "the methods of this version do not match: it found no place for a hook at "
        + hook.owner().getName()
        + place;
  }

  /** Called by the library for each class that anyone redefines. Null leaves it as it is. */
  static byte[] transform(Class<?> owner, byte[] classFile) {
    for (Weaver weaver : INSTALLED) {
      List<Hook> own = weaver.hooks.stream().filter(hook -> hook.owner() == owner).toList();
      if (!own.isEmpty()) {
        return weaver.installer == Thread.currentThread()
            ? weaver.weaveOrVeto(own, classFile)
            : weaver.weaveAnyVersion(own, classFile);
      }
    }
    return null;
  }

  /**
   * A class file of a version that does not exist makes the JVM give up the whole retransformation,
   * before it has paused or discarded any compiled code.
   */
  private byte[] weaveOrVeto(List<Hook> own, byte[] classFile) {
    try {
      byte[] woven = weaveAnyVersion(own, classFile);
      failure = failure != null ? failure : findLack(own);
      if (failure == null) {
        return woven;
      }
    } catch (RuntimeException | Error cause) {
      failure = "it cannot rewrite " + own.get(0).owner().getName() + ": " + cause.getMessage();
    }
    return ByteBuffer.wrap(classFile).putShort(MAJOR_VERSION_AT, Short.MAX_VALUE).array();
  }

  /** ASM refuses a later class file by its number, and would pass on what is new in it. */
  private byte[] weaveAnyVersion(List<Hook> own, byte[] classFile) {
    short major = ByteBuffer.wrap(classFile).getShort(MAJOR_VERSION_AT);
    ByteBuffer known = ByteBuffer.wrap(classFile.clone());
    known.putShort(MAJOR_VERSION_AT, (short) Math.min(major, Opcodes.V25));
    return ByteBuffer.wrap(weave(own, known.array())).putShort(MAJOR_VERSION_AT, major).array();
  }

  private byte[] weave(List<Hook> own, byte[] classFile) {
    ClassReader reader = new ClassReader(classFile);
    ClassWriter writer = new ClassWriter(reader, ClassWriter.COMPUTE_MAXS);
    ClassVisitor visitor =
        new ClassVisitor(Opcodes.ASM9, writer) {
          @Override
          public MethodVisitor visitMethod(
              int access, String name, String descriptor, String signature, String[] thrown) {
            MethodVisitor code = super.visitMethod(access, name, descriptor, signature, thrown);
            List<Hook> here = new ArrayList<>();
            for (Hook hook : own) {
              if (Pattern.compile(hook.method()).matcher(name + descriptor).lookingAt()) {
                here.add(hook);
              }
            }
            boolean isPlain = (access & (Opcodes.ACC_STATIC | Opcodes.ACC_BRIDGE)) == 0;
            return isPlain && !here.isEmpty() ? new Calls(code, here) : code;
          }
        };
    reader.accept(visitor, 0);
    return writer.toByteArray();
  }

  /** One method, with its hooks. They add no branch and no variable, so its frames stay valid. */
  private final class Calls extends MethodVisitor {
    private final List<Hook> here;
    private final Label start = new Label();
    private boolean hasVariables = true;

    Calls(MethodVisitor code, List<Hook> here) {
      super(Opcodes.ASM9, code);
      this.here = here;
    }

    private void call(Place place, String callee) {
      for (Hook hook : here) {
        if (hook.place() != place || (callee != null && !callee.matches(hook.callee()))) {
          continue;
        }
        if (place == Place.RESULT || place == Place.ELEMENT) {
          mv.visitInsn(Opcodes.DUP);
        }
        for (String argument : hook.arguments()) {
          load(hook.owner(), argument.split("\\."));
        }
        String descriptor = guard.descriptors.get(hook.handler());
        mv.visitMethodInsn(Opcodes.INVOKESTATIC, guard.name, hook.handler(), descriptor, false);
        placed.add(hook);
      }
    }

    private void load(Class<?> owner, String[] path) {
      if (!hasVariables) {
        mv.visitInsn(Opcodes.ACONST_NULL);
        return;
      }
      mv.visitVarInsn(Opcodes.ALOAD, Integer.parseInt(path[0]));
      if (path.length > 1) {
        Field field = Members.field(owner, path[1]);
        String type = Type.getDescriptor(field.getType());
        mv.visitFieldInsn(Opcodes.GETFIELD, Type.getInternalName(owner), field.getName(), type);
      }
    }

    @Override
    public void visitCode() {
      super.visitCode();
      call(Place.ENTRY, null);
      super.visitLabel(start);
    }

    @Override
    public void visitInsn(int opcode) {
      if (opcode == Opcodes.ARETURN) {
        call(Place.RESULT, null);
      }
      if (opcode >= Opcodes.IRETURN && opcode <= Opcodes.RETURN) {
        call(Place.RETURN, null);
        call(Place.FINALLY, null);
      }
      super.visitInsn(opcode);
      if (opcode == Opcodes.AALOAD) {
        call(Place.ELEMENT, null);
      }
    }

    @Override
    public void visitMethodInsn(
        int opcode, String owner, String name, String descriptor, boolean isInterface) {
      call(Place.BEFORE_CALL, owner + "." + name);
      super.visitMethodInsn(opcode, owner, name, descriptor, isInterface);
    }

    @Override
    public void visitMaxs(int stack, int locals) {
      if (here.stream().anyMatch(hook -> hook.place() == Place.FINALLY)) {
        Label caught = new Label();
        // Last in the table, so that the method's own handlers come first.
        super.visitTryCatchBlock(start, caught, caught, null);
        super.visitLabel(caught);
        super.visitFrame(Opcodes.F_FULL, 0, null, 1, new Object[] {"java/lang/Throwable"});
        // Scala 3 leaves dead code whose frames have no variables, so the handler can have none.
        hasVariables = false;
        call(Place.FINALLY, null);
        super.visitInsn(Opcodes.ATHROW);
      }
      super.visitMaxs(stack, locals);
    }
  }
}
