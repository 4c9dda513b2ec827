package fiberprof.agent;

import java.util.List;

/**
 * One row of a scheduler's table: a call to put into a class.
 *
 * @param method a regular expression for the start of an instance method's name and descriptor
 * @param callee for BEFORE_CALL, one for the whole of "its/Owner.method" that is called
 * @param handler the scheduler's static method to call
 * @param arguments each a local variable's number, 0 for this, and perhaps ".field" of it
 */
record Hook(
    Class<?> owner,
    String method,
    Place place,
    String callee,
    String handler,
    List<String> arguments,
    boolean isRequired,
    boolean endsSlice) {

  enum Place {
    ENTRY,
    RETURN,
    /** On return, and with null for each argument when an exception leaves the method. */
    FINALLY,
    BEFORE_CALL,
    /** On return of an object, which comes before the other arguments. */
    RESULT,
    /** After each read from an array of objects; the element comes before the other arguments. */
    ELEMENT
  }

  static Hook at(Class<?> owner, String method, Place place, String handler, String... arguments) {
    return new Hook(owner, method, place, null, handler, List.of(arguments), true, false);
  }

  Hook of(String called) {
    return new Hook(owner, method, place, called, handler, arguments, isRequired, endsSlice);
  }

  Hook optional() {
    return new Hook(owner, method, place, callee, handler, arguments, false, endsSlice);
  }

  /** It is still called after the others are off, until no slice is left open. */
  Hook endingSlice() {
    return new Hook(owner, method, place, callee, handler, arguments, isRequired, true);
  }
}
