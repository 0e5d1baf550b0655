//! Gives every affected row its fate, in temporary work tables. It reads one snapshot, and locks no row.

pub mod blocks;
pub mod causes;
pub mod chains;
pub mod collisions;
pub mod counts;
mod derived;
pub mod doubts;
mod executor;
pub mod forecast;
mod guards;
mod holds;
mod late;
mod listing;
pub mod marks;
mod objects;
pub mod pins;
mod reach;
mod samples;
mod seeds;
mod spread;
mod staff;
pub mod work;

pub use executor::{Decision, Step, Tally};
pub use reach::Reach;

use self::executor::each;

pub fn steps(reach: &Reach) -> Vec<Step> {
    let mut steps = each([listing::create_work_tables(reach)]);
    steps.extend(each(staff::list_tombstones(reach)));
    steps.extend(each(staff::list_staff(reach)));
    steps.extend(each(objects::list_objects(reach)));
    steps.extend(each(late::list_latecomers(reach)));
    steps.extend(each(seeds::list_seeds(reach)));
    steps.extend(each(objects::join_owners(reach)));
    steps.extend(derived::list_derived(reach));
    steps.extend(each(guards::refuse_unruled_rows(reach)));
    steps.extend(each(guards::refuse_ambiguous_links(reach)));
    steps.extend(each(guards::refuse_other_destinations(reach)));
    steps.extend(holds::hold_back(reach));
    if reach.blocks() {
        steps.extend(blocks::block_what_is_needed(reach));
        steps.extend(each(holds::wipe_parts_of_tombstones(reach)));
        steps.extend(each(blocks::gather(reach)));
    }
    steps.extend(each(guards::refuse_carried_moves(reach)));
    steps.extend(each(guards::refuse_held_sessions(reach)));
    steps.extend(each(seeds::list_remembered(reach)));
    steps
}
