export interface Result {
  /** The op's first output, as a picture. */
  rgba: ArrayBuffer;
  width: number;
  height: number;
  /** The time of the op alone. */
  milliseconds: number;
  /** How many elements of all outputs differ from the CPU's. */
  differences: number;
}

// Each of these throws an Error that says what failed.
export const loadModel: (omc: ArrayBuffer) => void;
export const unloadModel: () => void;
export const runCpu: (rgba: ArrayBuffer, width: number, height: number) => Result;
export const runNpu: (rgba: ArrayBuffer, width: number, height: number) => Result;
