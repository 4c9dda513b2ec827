import cats.effect.IO
import cats.effect.unsafe.implicits.global

/** JvmLoad's "work" on cats-effect fibers. It obeys the same commands. */
object CatsLoad {
  def main(arguments: Array[String]): Unit = {
    for (_ <- 1 to JvmLoad.WORKING_THREADS)
      (IO(JvmLoad.compute()) >> IO.cede).foreverM.unsafeRunAndForget()
    JvmLoad.obey()
  }
}
